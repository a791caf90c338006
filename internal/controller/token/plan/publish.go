package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A Publication puts the current token in a published Secret.
type Publication struct {
	Name  string
	Token secrets.Token
	// ReplacedAt is set if the spec now asks for another name.
	ReplacedAt time.Time
}

// planPublishing needs no database, so a Secret is mended while that is down.
func (s *state) planPublishing(p *Plan) {
	p.ExternalName = s.Spec.ExternalName
	for _, t := range s.tokens {
		if t.secret != nil && !t.secret.Intact && !t.secret.Terminating {
			p.WriteTokens = append(p.WriteTokens, t.secret.Token)
		}
	}
	if s.current == nil {
		return
	}
	token := secrets.Token{Key: *s.current.key, DeploymentID: s.next.DeploymentID}
	mirrors := func(secret PublishedSecret) bool { return secret.Key == token.Key }
	switched := slices.ContainsFunc(s.Published, func(secret PublishedSecret) bool { return secret.Name == s.Spec.SecretName && mirrors(secret) })
	if !s.SecretConflict && !slices.ContainsFunc(s.Published, func(secret PublishedSecret) bool { return secret.Name == s.Spec.SecretName }) {
		p.Publish = append(p.Publish, Publication{Name: s.Spec.SecretName, Token: token})
	}

	// Earlier names go on having the current token until their overlap is over.
	for _, secret := range s.Published {
		want := Publication{Name: secret.Name, Token: token, ReplacedAt: secret.ReplacedAt}
		switch {
		case secret.Name == s.Spec.SecretName:
			want.ReplacedAt = time.Time{}
		case !switched:
		case secret.ReplacedAt.IsZero():
			want.ReplacedAt = s.Now
		case s.reached(secret.ReplacedAt.Add(s.Spec.Overlap)):
			if !secret.Terminating {
				p.Unpublish = append(p.Unpublish, secret.Name)
			}
		}
		if !mirrors(secret) || !secret.Intact || !want.ReplacedAt.Equal(secret.ReplacedAt) {
			p.Publish = append(p.Publish, want)
		}
	}

	behind := func(secret PublishedSecret) bool { return !mirrors(secret) }
	s.published = (switched || s.SecretConflict && len(s.Published) > 0) && !slices.ContainsFunc(s.Published, behind)
	if s.published {
		p.ExternalName = s.current.ID
	}
}

// planCleanup removes the Secrets that have no live token behind them.
func (s *state) planCleanup(p *Plan) {
	// Only the configured database can show that a stranger is not adoptable. A
	// retiring resource will never see that one again.
	for _, secret := range s.strangers {
		if (s.unusable == nil || s.informed() && s.givesUp()) && !secret.Terminating {
			p.DeleteSecrets = append(p.DeleteSecrets, secret.Key.ID())
		}
	}
	wanted := func(t *token) bool { return s.delivered(t) && t.due == "" }
	if !s.givesUp() || len(p.DeleteSecrets) > 0 || slices.ContainsFunc(s.tokens, wanted) || s.mayBeRestoring() {
		return
	}
	p.Publish, p.Unpublish = nil, nil
	for _, secret := range s.Published {
		if !secret.Terminating {
			p.Unpublish = append(p.Unpublish, secret.Name)
		}
	}
	// This is how a ControlPlane learns that it can delete the resource.
	p.ExternalName = ""
}

// givesUp reports whether the resource is to be left without a token.
func (s *state) givesUp() bool {
	return s.Spec.Retire || s.unusable.Has(v1alpha1.ReasonNotGranted)
}
