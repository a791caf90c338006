package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// A publisher decides which Secrets to write, and the external name. It sees no
// database, so a Secret is repaired while the database is down.
type publisher struct {
	tokens    *keys.Inventory
	spec      keys.Spec
	now       time.Time
	published naming.Secrets
	restore   restoreWait
}

func (pub publisher) plan(p *Plan) {
	for _, t := range pub.tokens.Tokens {
		// TokenPublications take the URL from the current token's Secret, even if only a hold keeps that.
		if t.Secret != nil && !t.Secret.UpToDate && (!t.Secret.Terminating || t == pub.tokens.Current) {
			p.WriteTokenSecrets = append(p.WriteTokenSecrets, *t.Secret)
		}
	}
	if recovered := pub.tokens.RecoverableToken(); recovered != nil && !pub.spec.Retire {
		p.WriteTokenSecrets = append(p.WriteTokenSecrets, *recovered)
	}

	if pub.hasNoTokenLeft() {
		// The empty external name is how a ControlPlane learns that it can delete
		// the resource.
		p.ExternalName = ""
		p.Published = pub.published.Unpublish()
		return
	}

	current := pub.tokens.Current
	if pub.tokens.IsCurrentPublished() {
		p.ExternalName = current.ID
	}
	if current != nil {
		p.Published = pub.published.Publish(*current.Key, pub.now, pub.spec.Overlap)
	}
}

// hasNoTokenLeft reports whether a resource that must end without a token has
// none left that anyone may use.
func (pub publisher) hasNoTokenLeft() bool {
	inUse := slices.ContainsFunc(pub.tokens.Tokens, func(t *keys.Token) bool { return t.Delivered && t.Due == "" })
	return pub.tokens.MustEndWithoutToken() && !inUse && len(pub.tokens.ObsoleteTokenSecrets()) == 0 && !pub.restore.isOn()
}
