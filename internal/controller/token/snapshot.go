package token

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// A snapshot is what is known about one OperatorToken: the facts for the plan,
// and the objects that they came from. It is never changed. After a write, a
// "with" method returns a new snapshot that includes the write.
type snapshot struct {
	resource *v1alpha1.OperatorToken

	// base has all facts except the time and the Secrets, which the method facts adds.
	base    plan.Facts
	secrets publish.Owned
	// record is nil if the resource has no saved record.
	record *recordstore.Saved
	// config is nil if it is missing, or does not grant this token.
	config *providerconfig.Config
	// fingerprint identifies the content of the config's database Secret.
	fingerprint string
	// failedMint has no Problem unless the last mint failed.
	failedMint failedMint
}

// facts returns the facts as of now.
func (s snapshot) facts() plan.Facts {
	f, clock := s.base, time.Now()
	f.Now = clock.Add(s.skew()).UTC()
	if failed := s.failedMint.FailedMint; failed.Problem != nil {
		if !failed.RetryAt.IsZero() {
			failed.RetryAt = f.Now.Add(failed.RetryAt.Sub(clock))
		}
		f.FailedMint = &failed
	}
	f.Published = s.secrets.Describe(s.content(s.base.Record.DeploymentID))
	f.TemplateProblem = s.secrets.CheckTemplate(s.content(s.base.Record.DeploymentID))
	for _, stored := range s.secrets.All() {
		if token, ok := secrets.ReadTokenSecret(stored); ok {
			f.TokenSecrets = append(f.TokenSecrets, s.describeTokenSecret(stored, token))
		}
	}
	return f
}

// skew is that of the database that Coder is using, since its clock decides when a
// token expires.
func (s snapshot) skew() time.Duration {
	skew := s.base.Configured.Skew
	if n := len(s.base.Recorded); n > 0 && s.base.Configured.WhyUnavailable(s.base.Record.DeploymentID) != nil {
		skew = s.base.Recorded[n-1].Skew
	}
	return skew
}

func (s snapshot) describeTokenSecret(stored *corev1.Secret, token secrets.TokenSecret) plan.TokenSecret {
	described := plan.TokenSecret{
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

func (s snapshot) renderTokenSecret(t plan.TokenSecret) *corev1.Secret {
	return s.secrets.Owner.RenderToken(secrets.TokenSecret{Key: t.Key, DeploymentID: t.DeploymentID, IssuedAt: t.IssuedAt}, s.resource.Spec.SecretTemplate)
}

// content returns what the published Secret has besides the token.
func (s snapshot) content(deploymentID string) publish.Content {
	content := publish.Content{DeploymentID: deploymentID, Template: s.resource.Spec.SecretTemplate}
	if s.config != nil {
		content.URL = new(string(s.config.Spec.URL))
	}
	return content
}

// tokenIDs returns the ID of every token that anything in the snapshot mentions.
func (s snapshot) tokenIDs() []string {
	ids := append(s.base.Record.TokenIDs(), s.base.Spec.ExternalName)
	for _, secret := range s.secrets.All() {
		key, _ := secrets.Key(secret)
		ids = append(ids, key.ID())
	}
	for _, db := range append([]plan.EndpointView{s.base.Configured}, s.base.Recorded...) {
		for _, row := range db.Rows {
			ids = append(ids, row.ID)
		}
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

func (s snapshot) withSecrets(owned publish.Owned) snapshot {
	s.secrets = owned
	return s
}

// withCopies returns the snapshot with the copies among some labelled Secrets.
func (s snapshot) withCopies(labelled []corev1.Secret, confirmed bool) snapshot {
	s.base.Copies = nil
	s.base.CopiesConfirmed = confirmed
	for i := range labelled {
		if secret := &labelled[i]; !s.secrets.Owner.Owns(secret) {
			s.base.Copies = append(s.base.Copies, plan.Copy{
				Name:    secret.Name,
				TokenID: secretcache.TokenID(secret),
				Follows: secrets.IsPublished(secret),
			})
		}
	}
	return s
}

func (s snapshot) withRecord(saved *recordstore.Saved) snapshot {
	s.record = saved
	s.base.Record = saved.Record
	s.base.RecordIsSaved = true
	return s
}

// hasLiveRecord is false too for a record that has been deleted, and that someone's finalizer keeps.
func (s snapshot) hasLiveRecord() bool { return s.record != nil && !s.record.IsTerminating() }

// view returns what was last seen through one of the snapshot's connections.
func (s snapshot) view(conn coder.Connection) coder.View {
	for _, db := range append([]plan.EndpointView{s.base.Configured}, s.base.Recorded...) {
		if db.Connection.Key() == conn.Key() {
			return db.View
		}
	}
	return coder.View{}
}

// withView returns the snapshot with a new view through one of its connections.
func (s snapshot) withView(conn coder.Connection, view coder.View) snapshot {
	if s.base.Configured.Connection.Key() == conn.Key() {
		s.base.Configured.View = view
	}
	s.base.Recorded = slices.Clone(s.base.Recorded)
	for i, db := range s.base.Recorded {
		if db.Connection.Key() == conn.Key() {
			s.base.Recorded[i].View = view
		}
	}
	return s
}

func (s snapshot) withAccessCheck(check plan.Check) snapshot {
	s.base.AccessCheck = &check
	return s
}

func (s snapshot) withSecretCheck(check plan.Check) snapshot {
	s.base.SecretCheck = &check
	return s
}

func (s snapshot) withRefusedUserChange(refusal *problem.Problem) snapshot {
	s.base.RefusedUserChange = refusal
	return s
}

func (s snapshot) withFailedMint(failed failedMint) snapshot {
	s.failedMint = failed
	return s
}

func (s snapshot) withExternalName(name string) snapshot {
	s.base.Spec.ExternalName = name
	return s
}

func (s snapshot) withUndeliverable(id string) snapshot {
	s.base.Undeliverable = append(slices.Clone(s.base.Undeliverable), id)
	return s
}
