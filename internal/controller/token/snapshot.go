package token

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// A snapshot is what is known about one OperatorToken: the collector's dossier, and what only
// minting and publishing need. It is passed by value, and what it points to is never
// changed. After a write, there is a new snapshot that includes the write.
type snapshot struct {
	collector.Dossier

	resource *v1alpha1.OperatorToken
	secrets  publish.Owned
	attempts plan.Attempts
	// failedMint has no Problem unless the last mint failed.
	failedMint failedMint
}

// facts returns the facts as of now.
func (s snapshot) facts() plan.Facts {
	f := plan.Facts{Facts: s.Now(), Attempts: s.attempts, TemplateProblem: s.secrets.CheckTemplate(s.content(s.Facts.Record.DeploymentID))}
	if failed := s.failedMint.FailedMint; failed.Problem != nil {
		if !failed.RetryAt.IsZero() {
			failed.RetryAt = f.Now.Add(time.Until(failed.RetryAt))
		}
		f.FailedMint = &failed
	}
	return f
}

// withDossier returns the snapshot after the collector has read or written. A published
// Secret is up to date only with the dossier's URL and deployment ID.
func (s snapshot) withDossier(d collector.Dossier) snapshot {
	s.Dossier = d
	return s.withSecrets(s.secrets)
}

func (s snapshot) withSecrets(owned publish.Owned) snapshot {
	s.secrets = owned
	s.Facts.Published = owned.Describe(s.content(s.Facts.Record.DeploymentID))
	s.Facts.TokenSecrets = nil
	for _, stored := range owned.All() {
		if token, ok := secrets.ReadTokenSecret(stored); ok {
			s.Facts.TokenSecrets = append(s.Facts.TokenSecrets, s.describeTokenSecret(stored, token))
		}
	}
	return s
}

// withCopies returns the snapshot with the copies among some labelled Secrets.
func (s snapshot) withCopies(labelled []corev1.Secret, confirmed bool) snapshot {
	s.Facts.Copies = nil
	s.Facts.CopiesConfirmed = confirmed
	for i := range labelled {
		if secret := &labelled[i]; !s.secrets.Owner.Owns(secret) {
			s.Facts.Copies = append(s.Facts.Copies, keys.Copy{
				Name:    secret.Name,
				TokenID: secretcache.TokenID(secret),
				Follows: secrets.IsPublished(secret),
			})
		}
	}
	return s
}

func (s snapshot) describeTokenSecret(stored *corev1.Secret, token secrets.TokenSecret) keys.TokenSecret {
	described := keys.TokenSecret{
		Key:          token.Key,
		DeploymentID: token.DeploymentID,
		IssuedAt:     token.IssuedAt,
		Holders:      token.Holds,
		Terminating:  token.Terminating,
		Controlled:   metav1.IsControlledBy(stored, s.resource),
	}
	described.UpToDate = s.secrets.IsUpToDate(s.renderTokenSecret(described))
	return described
}

func (s snapshot) renderTokenSecret(t keys.TokenSecret) *corev1.Secret {
	token := secrets.TokenSecret{Key: t.Key, DeploymentID: t.DeploymentID, IssuedAt: t.IssuedAt, URL: s.url(t.DeploymentID)}
	return s.secrets.Owner.RenderToken(token, s.resource.Spec.SecretTemplate)
}

// content returns what the published Secret has besides the token.
func (s snapshot) content(deploymentID string) publish.Content {
	return publish.Content{DeploymentID: deploymentID, URL: s.url(deploymentID), Template: s.resource.Spec.SecretTemplate}
}

// url returns the URL that goes with the tokens of a Coder deployment, or nil if that is not known. deploymentID is
// empty before the first mint. The tokens' Secrets remember the URL, for when the config has gone on to another Coder.
func (s snapshot) url(deploymentID string) *string {
	f := s.Facts
	leadsHere := s.Config != nil && f.Configured.WhyUnavailable(cmp.Or(deploymentID, f.Spec.DeploymentID)) == nil
	if url, isKnown := s.Config.URLOf(f.Configured.DeploymentID); leadsHere && isKnown {
		return &url
	}
	var newest secrets.TokenSecret
	for _, stored := range s.secrets.All() {
		t, ok := secrets.ReadTokenSecret(stored)
		// A restored resource may have the Secret of a token of another Coder.
		if ok && t.URL != nil && cmp.Or(deploymentID, t.DeploymentID) == t.DeploymentID && !t.IssuedAt.Before(newest.IssuedAt) {
			newest = t
		}
	}
	// A first token does not wait for the status of a new config.
	if newest.URL == nil && leadsHere && s.Config.Status.PublishedURL.DeploymentID == "" && !f.Unverified.Has(problem.CoderMismatch) {
		return new(string(s.Config.Spec.URL))
	}
	return newest.URL
}

// tokenIDs returns the ID of every token that anything in the snapshot mentions.
func (s snapshot) tokenIDs() []string {
	ids := slices.Concat(s.Facts.Record.TokenIDs(), s.RowIDs(), []string{s.Facts.Spec.ExternalName})
	for _, secret := range s.secrets.All() {
		key, _ := secrets.Key(secret)
		ids = append(ids, key.ID())
	}
	return slices.DeleteFunc(coder.SortedSet(ids), func(id string) bool { return !coder.IsTokenID(id) })
}

func (s snapshot) tokenSecretNames(ids []string) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = secrets.TokenName(s.resource.Name, id)
	}
	return names
}
