package harness

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// An Admission decides on a Secret that is being created or updated. It may change the
// Secret, and refuses it by returning an error.
type Admission func(s *corev1.Secret, dryRun bool) error

// AdmitSecrets puts a real mutating webhook in front of the Secrets of the namespace that
// carry a token. It returns when the API server calls it, and lasts until end is called.
func (w *World) AdmitSecrets(admit Admission) (end func()) {
	w.Helper()
	var inForce, ended atomic.Bool
	const probe = "admission-probe"
	server := httptest.NewTLSServer(webhook(func(s *corev1.Secret, dryRun bool) error {
		inForce.Store(true)
		if s.Name == probe || ended.Load() {
			return nil
		}
		return admit(s, dryRun)
	}))
	config := &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: w.Namespace + "-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "test.example.org",
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace}},
			ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: v1alpha1.LabelRole, Operator: metav1.LabelSelectorOpExists},
			}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}},
		}},
	}
	w.Create(config)
	w.Defer(func() {
		w.Delete(config)
		server.Close()
	})
	w.Eventually("the webhook is in force", func() error {
		s := &corev1.Secret{ObjectMeta: w.Meta(probe)}
		s.Labels = map[string]string{v1alpha1.LabelRole: probe}
		return errors.Join(Kube().Create(w.Context(), s, client.DryRunAll), Equal("whether the webhook has been called", inForce.Load(), true))
	})
	end = func() { ended.Store(true) }
	w.Cleanup(end)
	return end
}

func webhook(admit Admission) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		var secret corev1.Secret
		if json.NewDecoder(req.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &secret) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}

		var answer admission.Response
		if err := admit(&secret, *review.Request.DryRun); err != nil {
			answer = admission.Denied(err.Error())
		} else {
			answer = admission.PatchResponseFromRaw(review.Request.Object.Raw, must(json.Marshal(secret)))
		}
		must(0, answer.Complete(admission.Request{AdmissionRequest: *review.Request}))
		review.Response = &answer.AdmissionResponse
		// The API server may have given up.
		_ = json.NewEncoder(w).Encode(review)
	})
}

// FillQuota puts a quota of Secrets on the namespace that is used up, until free is called.
func (w *World) FillQuota() (free func()) {
	w.Helper()
	none := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("0")}
	quota := &corev1.ResourceQuota{ObjectMeta: w.Meta("secrets"), Spec: corev1.ResourceQuotaSpec{Hard: none}}
	w.Create(quota)
	w.Eventually("the quota is in force", func() error {
		err := Kube().Create(w.Context(), &corev1.Secret{ObjectMeta: w.Meta("quota-probe")}, client.DryRunAll)
		// Until the quota controller has counted, a Secret is refused for another reason.
		return Expect(kerrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"), "a Secret gets the error %v, want an exceeded quota", err)
	})
	return func() { w.Delete(quota) }
}
