package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// A Publication puts the current token in a published Secret.
type Publication struct {
	Name         string
	Key          coder.Key
	DeploymentID string
	// ReplacedAt is set if another name has taken over from this one.
	ReplacedAt time.Time
}

// planSecrets decides which Secrets to write, and the external name. It needs no
// database, so a Secret is repaired while the database is down.
func (s *state) planSecrets(p *Plan) {
	for _, t := range s.tokens {
		if t.secret != nil && !t.secret.UpToDate && !t.secret.Terminating {
			p.WriteTokenSecrets = append(p.WriteTokenSecrets, *t.secret)
		}
	}
	if recovered := s.recoverableToken(); recovered != nil && !s.Spec.Retire {
		p.WriteTokenSecrets = append(p.WriteTokenSecrets, *recovered)
	}

	if s.hasNoTokenLeft() {
		// The empty external name is how a ControlPlane learns that it can delete
		// the resource.
		p.ExternalName = ""
		for _, secret := range s.PublishedSecrets {
			if !secret.Terminating {
				p.Unpublish = append(p.Unpublish, secret.Name)
			}
		}
		return
	}

	p.ExternalName = s.Spec.ExternalName
	if s.isCurrentPublished() {
		p.ExternalName = s.current.ID
	}
	if s.current != nil {
		s.publishCurrent(p)
	}
}

// publishCurrent puts the current token under the name in the spec. Earlier names
// keep following the current token until their overlap is over.
func (s *state) publishCurrent(p *Plan) {
	publication := func(name string, replacedAt time.Time) Publication {
		return Publication{Name: name, Key: *s.current.key, DeploymentID: s.deploymentID, ReplacedAt: replacedAt}
	}
	wanted := s.wantedSecret()
	if wanted == nil && !s.SecretConflict {
		p.Publish = append(p.Publish, publication(s.Spec.SecretName, time.Time{}))
	}

	newNameIsReady := wanted != nil && s.hasCurrent(*wanted)
	for _, secret := range s.PublishedSecrets {
		replacedAt := secret.ReplacedAt
		switch {
		case secret.Name == s.Spec.SecretName:
			replacedAt = time.Time{}
		case !newNameIsReady:
			// Readers have nowhere else to go yet, so the overlap neither starts nor ends.
		case replacedAt.IsZero():
			replacedAt = s.Now
		case s.reached(replacedAt.Add(s.Spec.Overlap)) && !secret.Terminating:
			p.Unpublish = append(p.Unpublish, secret.Name)
		}
		if !s.hasCurrent(secret) || !secret.UpToDate || !replacedAt.Equal(secret.ReplacedAt) {
			p.Publish = append(p.Publish, publication(secret.Name, replacedAt))
		}
	}
}

// wantedSecret returns the published Secret with the name in the spec, or nil.
func (s *state) wantedSecret() *PublishedSecret {
	if i := slices.IndexFunc(s.PublishedSecrets, func(secret PublishedSecret) bool { return secret.Name == s.Spec.SecretName }); i >= 0 {
		return &s.PublishedSecrets[i]
	}
	return nil
}

func (s *state) hasCurrent(secret PublishedSecret) bool { return secret.Key == *s.current.key }

// isCurrentPublished reports whether every reader now gets the current token.
func (s *state) isCurrentPublished() bool {
	if s.current == nil || len(s.PublishedSecrets) == 0 {
		return false
	}
	// If someone else has the wanted name, our readers are those of the earlier names.
	if s.wantedSecret() == nil && !s.SecretConflict {
		return false
	}
	return !slices.ContainsFunc(s.PublishedSecrets, func(secret PublishedSecret) bool { return !s.hasCurrent(secret) })
}

// mustEndWithoutToken reports whether the resource is retiring, or has lost its grant.
func (s *state) mustEndWithoutToken() bool {
	return s.Spec.Retire || s.configProblem.Has(reason.NotGranted)
}

// hasNoTokenLeft reports whether a resource that must end without a token has
// none left that anyone may use.
func (s *state) hasNoTokenLeft() bool {
	inUse := func(t *token) bool { return s.isDelivered(t) && t.revokeCause == "" }
	return s.mustEndWithoutToken() && !slices.ContainsFunc(s.tokens, inUse) && len(s.obsoleteTokenSecrets()) == 0 && !s.mayBeRestoring()
}
