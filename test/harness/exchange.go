package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

const (
	// ExchangeNamespace is where the exchange service runs.
	ExchangeNamespace = "coder-exchange"
	// ClusterIssuer is the API server's own.
	ClusterIssuer = "https://kubernetes.default.svc"
)

// ListIssuers installs the exchange service again, with some issuers besides the cluster's own.
func (w *World) ListIssuers(issuers ...*issuer.Issuer) {
	w.Helper()
	listed := make([]settings.Issuer, len(issuers))
	for i := range issuers {
		listed[i] = issuers[i].Listed()
	}
	file := filepath.Join(Getenv("SANDBOX_DIR"), "issuers.yaml")
	w.Must(os.WriteFile(file, must(yaml.Marshal(listed)), 0o600))
	_, err := w.Run("", "sandbox-exchange", BuildVersion, file)
	w.Must(err)
}

// ExchangePods returns the service's pods.
func (w *World) ExchangePods() []corev1.Pod {
	w.Helper()
	var pods corev1.PodList
	w.Must(Kube().List(w.Context(), &pods, client.InNamespace(ExchangeNamespace)))
	return pods.Items
}

// URLOfReplica returns the address of a port of one pod. The sandbox adds 10000 to each port.
func URLOfReplica(pod corev1.Pod, port int) string {
	return "http://" + net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(port+10000))
}

// Exchange creates a TokenExchange for ConfigName and the World's user, who is a template admin.
func (w *World) Exchange(name string, trust v1alpha1.Trust, edits ...func(*v1alpha1.TokenExchange)) *v1alpha1.TokenExchange {
	w.Helper()
	return create(w, &v1alpha1.TokenExchange{ObjectMeta: w.Meta(name), Spec: v1alpha1.TokenExchangeSpec{
		ProviderConfigRef: v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: ConfigName},
		User:              v1alpha1.User{Name: w.User(), Roles: []string{"template-admin"}},
		Trust:             trust,
	}}, edits)
}

// AwaitExchange waits until a TokenExchange's Ready has a reason for its current spec, and returns the message.
func (w *World) AwaitExchange(e *v1alpha1.TokenExchange, want xpv2.ConditionReason) string {
	w.Helper()
	w.Eventually("TokenExchange "+e.Name+" gives its reason", func() error {
		return errors.Join(Refresh(w, e), HasReason(e.Status.GetCondition(xpv2.TypeReady), want), Equal("observedGeneration", e.Status.ObservedGeneration, e.Generation))
	})
	return e.Status.GetCondition(xpv2.TypeReady).Message
}

// An Answer is that of the exchange service.
type Answer struct {
	Status int         `json:"-"`
	Header http.Header `json:"-"`

	Token       string `json:"access_token"`
	ExpiresIn   int    `json:"expires_in"`
	CoderURL    string `json:"coder_url"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

// TradeForm returns the parameters of an exchange.
func TradeForm(audience, identityToken string) url.Values {
	return url.Values{
		"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"}, "subject_token_type": {"urn:ietf:params:oauth:token-type:jwt"},
		"audience": {audience}, "subject_token": {identityToken},
	}
}

// Trade sends one request to the service at a URL. Any goroutine may call it.
func Trade(through *http.Client, service string, form url.Values) (Answer, error) {
	resp, err := through.PostForm(service+"/token", form)
	if err != nil {
		return Answer{}, err
	}
	defer resp.Body.Close()
	a := Answer{Status: resp.StatusCode, Header: resp.Header}
	return a, json.NewDecoder(resp.Body).Decode(&a)
}

// IsIssued returns an error unless the answer has a token.
func (a Answer) IsIssued() error {
	return Expect(a.Status == http.StatusOK && a.Token != "", "got status %d and %q, want a token", a.Status, a.Description)
}

// IsRefused returns an error unless the answer has a status, an OAuth error with some words in it, and no token.
func (a Answer) IsRefused(status int, says string) error {
	return errors.Join(Equal("status", a.Status, status), Equal("token", ID(a.Token), ""),
		Expect(a.Error != "", "got no error code, want one"), Contains("error_description", a.Description, says))
}
