package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

const publishedName = "published"

func publicationOfToken(w *harness.World) *v1alpha1.TokenPublication {
	p := &v1alpha1.TokenPublication{ObjectMeta: w.Meta("publication"), Spec: v1alpha1.TokenPublicationSpec{
		TokenRef: v1alpha1.TokenReference{Name: v1alpha1.ObjectName(tokenName)}, SecretName: publishedName,
	}}
	w.Create(p)
	return p
}

func awaitPublicationReason(w *harness.World, p *v1alpha1.TokenPublication, want xpv2.ConditionReason) {
	w.Helper()
	w.Eventually("the publication gives its reason", func() error {
		err := harness.Refresh(w, p)
		ready := p.Status.GetCondition(xpv2.TypeReady)
		return errors.Join(err, harness.HasReason(ready, want), harness.Equal("observedGeneration", ready.ObservedGeneration, p.Generation))
	})
}

func awaitPublished(w *harness.World, p *v1alpha1.TokenPublication, token string) {
	w.Helper()
	w.Eventually("the publication has token "+harness.ID(token), func() error {
		err := harness.Refresh(w, p)
		secret := harness.Get[corev1.Secret](w, string(p.Spec.SecretName))
		return errors.Join(err, harness.SameToken(string(secret.Data[v1alpha1.KeyToken]), token),
			harness.Equal("tokenID", p.Status.TokenID, harness.ID(token)), harness.Equal("secretUID", p.Status.SecretUID, secret.UID))
	})
}

func TestAPublicationPutsATokenInASecondSecret(t *testing.T) {
	w := parallelWorld(t)
	p := publicationOfToken(w)
	awaitPublicationReason(w, p, v1alpha1.ReasonOperatorTokenNotFound)

	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	awaitPublished(w, p, old)
	awaitPublicationReason(w, p, xpv2.ReasonAvailable)
	w.Must(harness.Equal("deploymentID", p.Status.DeploymentID, db.DeploymentID))

	// While the publication cannot follow, its readers keep a token that works.
	harness.Change(w, p, func() { meta.AddAnnotations(p, map[string]string{meta.AnnotationKeyReconciliationPaused: "true"}) })
	w.AwaitReconcile(p)
	token := s.rotate(old)
	s.staysValid(db, old)
	retiring := s.resource().Status.AtProvider.Retiring
	w.Must(harness.Equal("replaced tokens", len(retiring), 1))
	w.Must(harness.Equal("the replaced token", retiring[0].ID, harness.ID(old)))
	w.Must(harness.Equal("its holders", retiring[0].HeldBy, []string{"Secret/" + publishedName}))
	w.Must(harness.Equal("its overlap has begun", retiring[0].RevokeAfter != nil, false))
	harness.Change(w, p, func() { meta.RemoveAnnotations(p, meta.AnnotationKeyReconciliationPaused) })
	awaitPublished(w, p, token)
	s.settlesOn(token)

	w.Delete(p)
	w.Eventually("its Secret goes with it", func() error { return w.Gone(&corev1.Secret{ObjectMeta: w.Meta(publishedName)}) })
	s.staysValid(db, token)
}

func TestAPublicationSwitchesOnlyToATokenThatIsReady(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	first := s.await("")
	p := publicationOfToken(w)
	awaitPublished(w, p, first)
	uid := p.Status.SecretUID

	next := w.Token("next", func(t *v1alpha1.OperatorToken) {
		t.Spec.ProviderConfigRef.Name, t.Spec.WriteConnectionSecretToRef = "later", nil
	})
	harness.Change(w, p, func() { p.Spec.TokenRef.Name = "next" })
	awaitPublicationReason(w, p, v1alpha1.ReasonConfigNotFound)
	awaitPublished(w, p, s.rotate(first))

	w.Config(func(pc *v1alpha1.ProviderConfig) { pc.Name = "later" })
	w.AwaitReason(next, xpv2.TypeReady, xpv2.ReasonAvailable)
	awaitPublicationReason(w, p, xpv2.ReasonAvailable)
	w.Must(errors.Join(db.Accepts(w.Published(publishedName)),
		harness.Equal("the token", harness.ID(w.Published(publishedName)), next.Status.AtProvider.ID), harness.Equal("the Secret's UID", p.Status.SecretUID, uid)))
}

func (s *subject) setTemplateData(url v1alpha1.URL, data map[string]v1alpha1.DataTemplate) {
	s.Helper()
	if s.plane != nil {
		harness.Change(s.World, s.plane, func() { s.plane.Spec.URL, s.plane.Spec.OperatorAccess.SecretTemplate.Data = url, data })
		return
	}
	config := &v1alpha1.ProviderConfig{ObjectMeta: s.Meta(harness.ConfigName)}
	harness.Change(s.World, config, func() { config.Spec.URL = url })
	harness.Change(s.World, s.lone, func() { s.lone.Spec.SecretTemplate.Data = data })
}

func TestASecretHasTheShapeOfItsTemplate(t *testing.T) {
	const (
		url         = `https://coder.example.org/a"b`
		credentials = `{"url": {{ .url | toJson }}, "token": "{{ .token }}"}`
	)
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		awaitCredentials := func(token string) {
			s.Eventually("the Secret has the credentials", func() error {
				var got struct{ URL, Token string }
				err := json.Unmarshal(s.secret().Data["credentials"], &got)
				return errors.Join(err, harness.Equal("url", got.URL, url), harness.SameToken(got.Token, token))
			})
		}
		token := s.await("")
		s.setTemplateData(url, map[string]v1alpha1.DataTemplate{"credentials": credentials})
		awaitCredentials(token)

		s.setTemplateData(url, map[string]v1alpha1.DataTemplate{"credentials": credentials, "loop": "{{ range 9 }}x{{ end }}"})
		s.awaitHealthy(v1alpha1.ReasonInvalidTemplate, `"loop"`)
		token = s.rotate(token)
		awaitCredentials(token)
		s.settlesOn(token)

		s.setTemplateData(url, nil)
		s.Eventually("the key is removed", func() error {
			data := s.secret().Data
			return harness.Expect(data["credentials"] == nil, "the keys are %v, want no credentials", slices.Sorted(maps.Keys(data)))
		})
	})
}

func TestAPublicationMakesAHeaderValueAndATfvarsFile(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	s.setTemplateData(v1alpha1.URL(db.CoderURL), nil)
	p := publicationOfToken(w)
	harness.Change(w, p, func() {
		p.Spec.SecretTemplate.Data = map[string]v1alpha1.DataTemplate{
			"authorization":     "Bearer {{ .token }}",
			"coder.auto.tfvars": "coder_url = {{ .url | toJson }}\ncoder_token = {{ .token | toJson }}\n",
		}
	})

	var data map[string][]byte
	w.Eventually("the Secret has the tfvars file", func() error {
		data = harness.Get[corev1.Secret](w, publishedName).Data
		want := fmt.Sprintf("coder_url = %q\ncoder_token = %q\n", db.CoderURL, token)
		got := string(data["coder.auto.tfvars"])
		return harness.Expect(got == want, "got %q, want %q", harness.Redact(got), harness.Redact(want))
	})
	req, err := http.NewRequestWithContext(w.Context(), http.MethodGet, db.CoderURL+"/api/v2/users/me", nil)
	w.Must(err)
	req.Header.Set("Authorization", string(data["authorization"]))
	resp, err := http.DefaultClient.Do(req)
	w.Must(err)
	defer resp.Body.Close()
	w.Must(harness.Equal("Coder's answer to the header", resp.StatusCode, http.StatusOK))
}
