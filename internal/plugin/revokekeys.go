package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// maxRevokeKeys is how many IDs admission allows in revokeKeys.
const maxRevokeKeys = 128

// A revokeKey ends one key, through the revokeKeys of the configs that list it. Nothing in
// their status says whether they share a database or have copies of one, so it asks each.
type revokeKey struct {
	cluster *cluster
	key     key
	// staying are the user's other keys.
	staying []key

	// asked has the generation of each config that has taken the request.
	asked map[configName]int64
	// confirmed says of each config whether it had confirmed when it was last read.
	confirmed map[configName]bool
}

func (r *revokeKey) keys() string { return "key " + r.key.ID }

func (r *revokeKey) describe(w io.Writer) {
	var names []string
	for _, c := range r.key.configs {
		names = append(names, c.name().String())
	}
	say(w, "This adds to the revokeKeys of %s, which ends:", someOf(names))
	say(w, "  key %s of user %s (%s)", r.key.ID, r.key.User, r.key.describeState())
	if len(r.staying) > 0 {
		say(w, "These keys of the same user stay valid, unless you name them too: %s", someOf(idsOf(r.staying)))
	}
}

// request succeeds if any config takes it. The others then stop listing the key, or keep the wait from ending.
func (r *revokeKey) request(ctx context.Context) error {
	r.asked, r.confirmed = map[configName]int64{}, map[configName]bool{}
	var errs []error
	for _, c := range r.key.configs {
		errs = append(errs, retry.RetryOnConflict(retry.DefaultBackoff, func() error { return r.ask(ctx, c.name()) }))
	}
	if len(r.asked) == 0 {
		return fmt.Errorf("cannot add to revokeKeys, so key %s stays valid: %w", r.key.ID, errors.Join(errs...))
	}
	return nil
}

func (r *revokeKey) ask(ctx context.Context, name configName) error {
	c, err := r.cluster.getConfig(ctx, name)
	if err != nil {
		return err
	}
	ids, hasRoom := withKeyID(ptr.Deref(c.options.RevokeKeys, nil), r.key.ID, c.status.RevokedKeys)
	if !hasRoom {
		return fmt.Errorf("%s has %d IDs there that are not confirmed yet", name, maxRevokeKeys)
	}
	// A patch replaces the whole list, and must not drop an ID that someone else has just added.
	err = r.cluster.patch(ctx, c.Object, func() { c.options.RevokeKeys = &ids }, client.MergeFromWithOptimisticLock{})
	if err == nil {
		r.asked[name] = c.GetGeneration()
	}
	return err
}

// withKeyID makes room by dropping the oldest ID that is confirmed. The provider may not have seen the others yet.
func withKeyID(before v1alpha1.KeyIDs, id string, confirmed []string) (ids v1alpha1.KeyIDs, hasRoom bool) {
	ids = slices.DeleteFunc(slices.Clone(before), func(other string) bool { return other == id })
	if i := slices.IndexFunc(ids, func(other string) bool { return slices.Contains(confirmed, other) }); i >= 0 && len(ids) >= maxRevokeKeys {
		ids = slices.Delete(ids, i, i+1)
	}
	return append(ids, id), len(ids) < maxRevokeKeys
}

func (r *revokeKey) check(ctx context.Context) (string, error) {
	if waitingFor, err := r.checkConfigs(ctx); waitingFor != "" || err != nil {
		return waitingFor, err
	}
	if r.key.token == nil {
		return "", nil
	}

	// The token may be at an earlier address of the database too.
	t := r.key.token.DeepCopy()
	err := refresh(ctx, r.cluster, t)
	if kerrors.IsNotFound(err) || err == nil && !slices.Contains(idsOf(keysOfToken(t)), r.key.ID) {
		return "", nil
	}
	return fmt.Sprintf("OperatorToken %s to confirm%s", t.Name, because(t.Status.ConditionedStatus)), err
}

// checkConfigs reads every config each time, since one may be deleted while another is waited for.
func (r *revokeKey) checkConfigs(ctx context.Context) (string, error) {
	var ofExisting, ofDeleted string
	for _, listing := range r.key.configs {
		name := listing.name()
		switch c, err := r.cluster.getConfig(ctx, name); {
		case err == nil:
			waitingFor := r.waitsForConfig(listing, c)
			r.confirmed[name], ofExisting = waitingFor == "", cmp.Or(ofExisting, waitingFor)
		case !kerrors.IsNotFound(err):
			return "", err
		case !r.confirmed[name]:
			ofDeleted = fmt.Sprintf("%s, which was deleted before it confirmed; unless another config points to the same database, create one and run this command again", name)
		}
	}
	return cmp.Or(ofExisting, ofDeleted), nil
}

// waitsForConfig compares a config as it is now with how it was when it listed the key.
func (r *revokeKey) waitsForConfig(listing, c config) string {
	generation, wasAsked := r.asked[c.name()]
	isListed := slices.ContainsFunc(c.status.Keys, func(k v1alpha1.Key) bool { return k.ID == r.key.ID })
	isConfirmed := c.status.ObservedGeneration >= generation && slices.Contains(c.status.RevokedKeys, r.key.ID)
	switch {
	case c.status.DeploymentID != "" && r.key.DeploymentID != "" && c.status.DeploymentID != r.key.DeploymentID:
		// That another database lacks the key proves nothing.
		return fmt.Sprintf("%s to point to Coder deployment %s, which has the key", c.name(), r.key.DeploymentID)
	case r.key.DeploymentID == "" && c.status.ObservedConnection != listing.status.ObservedConnection:
		return fmt.Sprintf("the database that had the key, since %s now connects in another way; if that is the same database, run this command again", c.name())
	case wasAsked && !isConfirmed && !slices.Contains(ptr.Deref(c.options.RevokeKeys, nil), r.key.ID):
		return fmt.Sprintf("revokeKeys, from which something has taken the ID again; add it where %s comes from", c.name())
	case isListed, wasAsked && !isConfirmed, c.status.DeploymentID == "":
		return fmt.Sprintf("the database of %s to confirm%s", c.name(), because(c.status.ConditionedStatus))
	}
	return ""
}
