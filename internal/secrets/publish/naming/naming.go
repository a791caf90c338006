// Package naming decides which published Secrets a resource writes and deletes. It
// has the rules for repairing and renaming, for every kind that publishes a token.
// It does no I/O.
package naming

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Secrets are the published Secrets of one resource, and the name that it wants.
type Secrets struct {
	// WantedName is empty if the resource wants no Secret.
	WantedName string
	// Conflict is set if someone else's Secret has the wanted name.
	Conflict bool
	// Existing have the wanted name, or a name that was wanted earlier.
	Existing []Secret
}

// A Secret is one published Secret.
type Secret struct {
	Name string
	// Key is zero if the Secret has no token.
	Key coder.Key
	// ReplacedAt is when another name took over from this one, or zero.
	ReplacedAt  time.Time
	Terminating bool
	// UpToDate is set if everything else in the Secret is as it should be for Key.
	UpToDate bool
}

// A Write puts a token in a Secret.
type Write struct {
	Name string
	Key  coder.Key
	// ReplacedAt is set if another name has taken over from this one.
	ReplacedAt time.Time
}

// Changes are what to do about the Secrets.
type Changes struct {
	Write []Write
	// Delete has names.
	Delete []string
}

// Empty reports whether there is nothing to do.
func (c Changes) Empty() bool { return len(c.Write)+len(c.Delete) == 0 }

// Publish returns the changes that put a token under the wanted name. Earlier names
// get the token too, until the wanted name has had it for the overlap.
func (s Secrets) Publish(key coder.Key, now time.Time, overlap time.Duration) Changes {
	var changes Changes
	wanted := s.Wanted()
	if wanted == nil && s.WantedName != "" && !s.Conflict {
		changes.Write = append(changes.Write, Write{Name: s.WantedName, Key: key})
	}

	readersCanMove := s.WantedName == "" || wanted != nil && wanted.Key == key
	for _, secret := range s.Existing {
		replacedAt := secret.ReplacedAt
		switch {
		case secret.Name == s.WantedName:
			replacedAt = time.Time{}
		case !readersCanMove:
			// The overlap of an earlier name neither starts nor ends yet.
		case replacedAt.IsZero():
			replacedAt = now
		case !now.Before(replacedAt.Add(overlap)) && !secret.Terminating:
			changes.Delete = append(changes.Delete, secret.Name)
		}
		if secret.Key != key || !secret.UpToDate || !replacedAt.Equal(secret.ReplacedAt) {
			changes.Write = append(changes.Write, Write{Name: secret.Name, Key: key, ReplacedAt: replacedAt})
		}
	}
	return changes
}

// Unpublish returns the changes that delete every Secret.
func (s Secrets) Unpublish() Changes {
	var changes Changes
	for _, secret := range s.Existing {
		if !secret.Terminating {
			changes.Delete = append(changes.Delete, secret.Name)
		}
	}
	return changes
}

// Wanted returns the Secret with the wanted name, or nil.
func (s Secrets) Wanted() *Secret {
	if i := slices.IndexFunc(s.Existing, func(secret Secret) bool { return secret.Name == s.WantedName }); i >= 0 {
		return &s.Existing[i]
	}
	return nil
}

// AllHave reports whether every reader of these Secrets now gets this token.
func (s Secrets) AllHave(key coder.Key) bool {
	// If someone else has the wanted name, our readers are those of the earlier names.
	if s.WantedName != "" && s.Wanted() == nil && !s.Conflict {
		return false
	}
	return !slices.ContainsFunc(s.Existing, func(secret Secret) bool { return secret.Key != key })
}

// OverlapEnds returns the times at which earlier names are due to be deleted.
func (s Secrets) OverlapEnds(overlap time.Duration) []time.Time {
	var ends []time.Time
	for _, secret := range s.Existing {
		if !secret.ReplacedAt.IsZero() {
			ends = append(ends, secret.ReplacedAt.Add(overlap))
		}
	}
	return ends
}

// CheckConflict returns a problem if someone else's Secret has the wanted name.
func (s Secrets) CheckConflict() *problem.Problem {
	if !s.Conflict {
		return nil
	}
	return problem.New(problem.SecretConflict, "Secret %q exists and belongs to someone else; delete it, or publish under another name", s.WantedName)
}
