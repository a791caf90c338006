package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A controller lists its kind into Go types, and one value that they cannot hold
// fails the whole list. Each write is a dry run whose answer is decoded likewise.
func TestWhatIsAdmittedCanBeListed(t *testing.T) {
	w := parallelWorld(t)
	config, token := w.Config(), w.Token("token")
	cluster := w.ClusterConfig()
	consumer := &v1alpha1.TokenConsumer{ObjectMeta: w.Meta("consumer"), Spec: v1alpha1.TokenConsumerSpec{
		SecretRef: v1alpha1.SecretReference{Name: "token"}, WorkloadRef: v1alpha1.WorkloadReference{Kind: "Deployment", Name: "absent"},
	}}
	w.Create(consumer)

	// The first of each list is valid, which shows that the patch itself is.
	times := []string{`"2027-01-31T09:00:00.5+01:00"`, `"2027-01-31t09:00:00z"`, `"2027-01-31T09:00:00+99:99"`, `"2027-01-31T09:00:00x5Z"`, `"2027-01-31T09:00:00Zt"`, `"2027-02-30T09:00:00Z"`, `""`}
	numbers := []string{"412", "1.5", "1e30", "9223372036854775808"}
	delays := []string{`"1h30m"`, `"7d"`, `"soon"`, `"99999999999h"`, `""`}
	try := func(o client.Object, patch string, values []string) {
		for i, value := range values {
			raw := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, patch, value))
			var err error
			if strings.HasPrefix(patch, `{"status"`) {
				err = harness.Kube().Status().Patch(w.Context(), o, raw, client.DryRunAll)
			} else {
				err = harness.Kube().Patch(w.Context(), o, raw, client.DryRunAll)
			}
			if err != nil && (i == 0 || !kerrors.IsInvalid(err)) {
				t.Errorf("%T with %s: %v", o, fmt.Sprintf(patch, value), err)
			}
		}
	}
	for _, o := range []client.Object{config, cluster, token, consumer} {
		const condition = `{"status":{"conditions":[{"type":"Ready","status":"True","reason":"Test",`
		try(o, condition+`"lastTransitionTime":%s}]}}`, times)
		try(o, condition+`"lastTransitionTime":"2027-01-31T09:00:00Z","observedGeneration":%s}]}}`, numbers)
	}
	for _, o := range []client.Object{config, cluster} {
		try(o, `{"status":{"schemaVersion":%s}}`, numbers)
		try(o, `{"spec":{"reconciliationPolicy":{"exponentialFailureRateLimiter":{"baseDelay":%s}}}}`, delays)
		try(o, `{"spec":{"reconciliationPolicy":{"exponentialFailureRateLimiter":{"maxDelay":%s}}}}`, delays)
	}
	for _, field := range []string{"createdAt", "expiresAt", "renewalTime", "revokedThrough"} {
		try(token, `{"status":{"atProvider":{"`+field+`":%s}}}`, times)
	}
	try(token, `{"status":{"atProvider":{"retiring":[{"id":"a","revokeAfter":%s}]}}}`, times)
	try(token, `{"spec":{"forProvider":{"rotateAt":%s}}}`, times)
	try(token, `{"spec":{"forProvider":{"duration":%s}}}`, delays)
}

func TestEachSpellingOfADurationWorks(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	w.PointAt(db.URL)
	w.Config()
	cp := w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.OperatorAccess.Token.Duration = "30d" })
	life := func(token string) time.Duration {
		return harness.Value[time.Duration](db, `SELECT (extract(epoch FROM expires_at - created_at) * 1e9)::bigint FROM api_keys WHERE id = $1`, harness.ID(token))
	}
	for spelled, want := range map[v1alpha1.Duration]time.Duration{"30d": 720 * time.Hour, "720h": 720 * time.Hour, "1h30m": 90 * time.Minute} {
		token := w.Token("for-"+string(spelled), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Duration = spelled })
		w.Must(harness.Equal("life", life(w.AwaitToken(token, "")), want))
		w.Must(harness.Equal("stored spelling", token.Spec.ForProvider.Duration, spelled))
	}
	w.Must(harness.Equal("the ControlPlane's life", life(w.AwaitPlane(cp, db, "")), 720*time.Hour))
}

func TestDeploymentIDCannotBeEdited(t *testing.T) {
	w := parallelWorld(t)
	pinned := w.Token("pinned", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.DeploymentID = "a" })
	free := w.Token("free")
	for patch, token := range map[string]*v1alpha1.OperatorToken{`{"deploymentID":"b"}`: pinned, `{"deploymentID":null}`: pinned, `null`: pinned, `{"deploymentID":"a"}`: free} {
		err := harness.Kube().Patch(w.Context(), token, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"forProvider":`+patch+`}}`)))
		w.Must(harness.Expect(strings.Contains(fmt.Sprint(err), "create another OperatorToken"), "%s on %s: got %v", patch, token.Name, err))
	}
}

func TestLongestNamesWorkAndDoNotCollide(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	longest := func(limit int, first, last string) string { return first + strings.Repeat("x", limit-2) + last }
	configName, secretName := longest(secrets.MaxNameLength, "c", "c"), longest(secrets.MaxNameLength, "s", "s")
	w.PutSecret(secretName, map[string]string{"url": db.URL})
	w.Config(func(pc *v1alpha1.ProviderConfig) {
		pc.Name, pc.Spec.Database.SecretRef.Name = configName, v1alpha1.ObjectName(secretName)
	})
	user := (w.User() + strings.Repeat("x", 32))[:32]

	var tokens []*v1alpha1.OperatorToken
	var planes []*controlplane.ControlPlane
	for _, last := range []string{"a", "b"} {
		tokens = append(tokens, w.Token(longest(secrets.MaxNameLength, "t", last), func(t *v1alpha1.OperatorToken) {
			t.Spec.ProviderConfigRef.Name, t.Spec.ForProvider.User.Name = v1alpha1.ObjectName(configName), user
		}))
		planes = append(planes, w.Plane(func(cp *controlplane.ControlPlane) {
			cp.Name, cp.Spec.Database.SecretRef.Name = longest(secrets.MaxLabelLength, "p", last), v1alpha1.ObjectName(secretName)
			cp.Spec.OperatorAccess.GeneratedTokenSecretName = v1alpha1.ObjectName(longest(secrets.MaxNameLength, "p", last))
		}))
	}
	values := map[string]bool{}
	for i := range 2 {
		values[w.AwaitToken(tokens[i], "")], values[w.AwaitPlane(planes[i], db, "")] = true, true
	}
	w.Must(errors.Join(harness.Equal("distinct tokens", len(values), 4), harness.Equal("rows", len(db.Rows()), 4)))
	w.Eventually("each mint has left an event", func() error { return harness.Equal("events", len(w.Events("Minted")), 4) })

	// Consumers write their names into finalizers and annotation keys.
	published := w.Published(tokens[0].Name)
	app := w.Deployment("app")
	for _, last := range []string{"a", "b"} {
		c := &v1alpha1.TokenConsumer{ObjectMeta: w.Meta(longest(secrets.MaxNameLength, "h", last)), Spec: v1alpha1.TokenConsumerSpec{
			SecretRef: *tokens[0].Spec.WriteConnectionSecretToRef, WorkloadRef: v1alpha1.WorkloadReference{Kind: "Deployment", Name: v1alpha1.ObjectName(app.Name)},
		}}
		w.Create(c)
		w.Eventually("the consumer is ready", func() error {
			return errors.Join(harness.Refresh(w, c), harness.HasReason(c.Status.GetCondition(xpv2.TypeReady), xpv2.ReasonAvailable))
		})
	}
	w.Must(harness.Equal("holds", len(w.TokenSecret(tokens[0].Name, published).Finalizers), 2))

	other := w.Published(tokens[1].Name)
	w.Delete(&corev1.Secret{ObjectMeta: w.Meta(tokens[1].Name)})
	w.Eventually("the Secret comes back", func() error { return harness.SameToken(w.Published(tokens[1].Name), other) })
	connectionDelete(w, db, tokens[1], other)
	w.Must(db.Accepts(published))

	tooLong := &controlplane.ControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: planes[0].Name + "x"}, Spec: planes[0].Spec}
	err := harness.Kube().Create(w.Context(), tooLong, client.DryRunAll)
	w.Must(harness.Expect(kerrors.IsInvalid(err), "a ControlPlane with a name of 64 characters: got %v", err))
}
