package plan

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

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
		p.Published = s.Published.Unpublish()
		return
	}

	p.ExternalName = s.Spec.ExternalName
	if s.isCurrentPublished() {
		p.ExternalName = s.current.ID
	}
	if s.current != nil {
		p.Published = s.Published.Publish(*s.current.key, s.Now, s.Spec.Overlap)
	}
}

// isCurrentPublished reports whether the resource's own published Secrets all have
// the current token. The external name then tells TokenPublications to follow.
func (s *state) isCurrentPublished() bool {
	return s.current != nil && s.Published.AllHave(*s.current.key)
}

// mustEndWithoutToken reports whether the resource is retiring, or has lost its grant.
func (s *state) mustEndWithoutToken() bool {
	return s.Spec.Retire || s.configProblem.Has(problem.NotGranted)
}

// hasNoTokenLeft reports whether a resource that must end without a token has
// none left that anyone may use.
func (s *state) hasNoTokenLeft() bool {
	inUse := func(t *token) bool { return s.isDelivered(t) && t.revokeCause == "" }
	return s.mustEndWithoutToken() && !slices.ContainsFunc(s.tokens, inUse) && len(s.obsoleteTokenSecrets()) == 0 && !s.mayBeRestoring()
}
