package collector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A census asks a config's database which keys are valid, and demands a reason for each. What is
// owed there, it revokes through that config's own credentials.

// A Survey is what a census starts from.
type Survey struct {
	Config *providerconfig.Config
	// Connection is zero, and View has a problem, if the config's Secret cannot be used.
	Connection coder.Connection
	// View has all the keys of the provider's users, and the rows in Requests.
	View     coder.View
	Requests Requests
}

// validKeysOf takes the name under which the provider created a user.
func (s Survey) validKeysOf(user string) []coder.Row {
	var valid []coder.Row
	now := time.Now().Add(s.View.Skew)
	for _, row := range s.View.Rows {
		if row.IsOfOurUser() && row.User.CreatedAs == user && row.ExpiresAt.After(now) {
			valid = append(valid, row)
		}
	}
	return valid
}

func (s Survey) hasValidToken(user string) bool {
	return slices.ContainsFunc(s.validKeysOf(user), func(key coder.Row) bool { return key.Owner() != "" })
}

// A Census is the result.
type Census struct {
	// Keys are the valid keys. Of each user's other keys, Unlisted may be missing.
	Keys     []CountedKey
	Unlisted int64
	// Revoked has those of the config's revokeKeys that are not valid in its database.
	Revoked []string
	// Pending counts the keys that the census has found owed, and could not revoke.
	Pending int
	// Problem says why, and what else keeps a key valid that should not be.
	Problem *problem.Problem
	// NextExpiry is how long it is until the first of the keys expires, or zero.
	NextExpiry time.Duration
}

// A CountedKey is a valid key with its state.
type CountedKey struct {
	coder.Row
	keys.Finding
}

// TakeCensus classifies the keys in a survey, and revokes those that are owed. The error is for
// a retry. The census is complete all the same, unless it is nil.
func (c *Collector) TakeCensus(ctx context.Context, waker wake.Waker, s Survey) (*Census, error) {
	if s.View.Problem != nil {
		return c.deferCensus(ctx, s)
	}
	census, err := c.count(ctx, s)
	if err != nil {
		return nil, err
	}

	owed := slices.DeleteFunc(slices.Clone(census.Keys), func(k CountedKey) bool { return k.Cause == "" })
	rememberErr := c.rememberRequested(ctx, s, owed)
	revokeErr := c.revokeOwed(ctx, s, owed)
	if revokeErr == nil {
		census.Keys = slices.DeleteFunc(census.Keys, func(k CountedKey) bool { return k.Cause != "" })
		if len(owed) > 0 {
			c.Poller.Update(waker, s.Connection, s.View.WithoutRows(rowsOf(owed)))
		}
		if rememberErr == nil {
			rememberErr = c.settleRequests(ctx, s)
		}
	} else {
		_, deferErr := c.deferRequests(ctx, s)
		rememberErr = errors.Join(rememberErr, deferErr)
		census.Pending = len(owed)
		census.Problem = problem.New(problem.RevocationPending, "cannot revoke key %s: %v", someOf(coder.IDsOf(rowsOf(owed))), revokeErr)
	}

	census.Revoked = confirmedRequests(s, census.Keys)
	stranded, strandedProblem := c.strandedRequests(s)
	census.Pending += len(stranded)

	offboardErr := errors.Join(c.offboardFormerUsers(ctx, s, census.Keys), c.demoteUsersWithoutTokens(ctx, s))
	if offboardErr != nil {
		census.Pending++
	}
	census.Problem = problem.Join(census.Problem, strandedProblem, conditions.Explain(offboardErr), conditions.Explain(rememberErr), checkRequestsAreOurs(s))
	return census, errors.Join(revokeErr, offboardErr, rememberErr)
}

// deferCensus says what has to wait while a database cannot be read.
func (c *Collector) deferCensus(ctx context.Context, s Survey) (*Census, error) {
	requested, requestsErr := c.deferRequests(ctx, s)
	users, usersErr := c.usersToOffboard(ctx, s.Config, "")
	census := &Census{Pending: len(requested) + len(users)}
	if why := s.View.Problem.Unless(problem.Connecting); why != nil && len(requested) > 0 {
		census.Problem = problem.New(problem.RevocationPending, "cannot revoke key %s: %s", someOf(requested), why.Message)
	} else if why != nil && len(users) > 0 {
		census.Problem = cannotOffboard(users[0], why)
	}
	return census, errors.Join(requestsErr, usersErr)
}

func (c *Collector) count(ctx context.Context, s Survey) (*Census, error) {
	census := &Census{}
	for _, account := range s.View.Accounts {
		census.Unlisted += max(0, account.OtherKeys-coder.MaxOtherKeysListed)
	}
	now := time.Now().Add(s.View.Skew)
	var expiries []time.Time
	for _, row := range s.View.Rows {
		if !row.IsOfOurUser() || !row.ExpiresAt.After(now) {
			continue
		}
		k, err := c.knowledgeOf(ctx, row)
		if err != nil {
			return nil, err
		}
		if k.Owner != nil && k.Owner.Record.DeploymentID != "" && k.Owner.Record.DeploymentID != s.View.DeploymentID {
			// Someone has copied the row into another Coder deployment, where its resource has no authority.
			k.Owner = nil
		}
		k.IsListed = slices.Contains(s.Requests.IDs, row.ID)
		if k.IsForgotten, err = c.isForgottenBy(ctx, k.Owner, row, now); err != nil {
			return nil, err
		}
		if k.Owner != nil && k.Owner.Exists {
			if k.Owner.Overlooks, err = c.isOverlookedBy(ctx, k.Owner, row, now); err != nil {
				return nil, err
			}
		}
		census.Keys = append(census.Keys, CountedKey{Row: row, Finding: keys.Classify(row, k)})
		expiries = append(expiries, row.ExpiresAt)
	}
	if next := keys.FirstAfter(now, expiries...); !next.IsZero() {
		census.NextExpiry = next.Sub(now)
	}
	return census, nil
}

func (c *Collector) revokeOwed(ctx context.Context, s Survey, owed []CountedKey) error {
	if len(owed) == 0 {
		return nil
	}
	byID := map[string]CountedKey{}
	for _, k := range owed {
		byID[k.ID] = k
	}
	// The events and the audit entries are about the resource that had the key, unless the config asked for it.
	refOf := func(k CountedKey) *corev1.ObjectReference {
		if k.Cause != record.CauseRevokeKeys && k.Resource.UID != "" {
			return about(k.Resource)
		}
		return refTo(s.Config)
	}
	revoked, err := c.Database.Revoke(ctx, s.Connection, s.View.DeploymentID, coder.Revocation{
		Query: coder.Query{IDs: slices.Sorted(maps.Keys(byID))},
		Pick: func(l coder.Listing) []coder.Row {
			return slices.DeleteFunc(slices.Clone(l.Rows), func(row coder.Row) bool {
				judged, isOwed := byID[row.ID]
				return !isOwed || row.Hash != judged.Hash || !row.IsOfOurUser()
			})
		},
		MotiveOf: func(row coder.Row) coder.Motive { return motiveFor(refOf(byID[row.ID]), byID[row.ID].Cause) },
	})
	c.Announce.revokedTokens(revoked.Rows, s.Connection, func(row coder.Row) (*corev1.ObjectReference, record.Cause) {
		return refOf(byID[row.ID]), byID[row.ID].Cause
	})
	return err
}

func refTo(config *providerconfig.Config) *corev1.ObjectReference {
	o := config.Object
	return &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: config.Kind(), Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID()}
}

func rowsOf(counted []CountedKey) []coder.Row {
	rows := make([]coder.Row, len(counted))
	for i, k := range counted {
		rows[i] = k.Row
	}
	return rows
}

// namesInAMessage keeps a condition short, however many things it is about.
const namesInAMessage = 10

// someOf joins names for a message.
func someOf(names []string) string {
	if len(names) > namesInAMessage {
		return strings.Join(names[:namesInAMessage], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}
