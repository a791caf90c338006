package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Meta returns the metadata of an object in the World's namespace.
func (w *World) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.Namespace, Name: name}
}

// Create creates an object.
func (w *World) Create(o client.Object) {
	w.Helper()
	w.Must(Kube().Create(w.Context(), o))
}

// Delete deletes an object, without waiting.
func (w *World) Delete(o client.Object, opts ...client.DeleteOption) {
	w.Helper()
	w.Must(Kube().Delete(w.Context(), o, opts...))
}

// Get returns an object of the namespace. It is empty if there is none.
func Get[T any, P interface {
	*T
	client.Object
}](w *World, name string) P {
	w.Helper()
	o := P(new(T))
	w.Must(client.IgnoreNotFound(Kube().Get(w.Context(), types.NamespacedName{Namespace: w.Namespace, Name: name}, o)))
	return o
}

// Refresh replaces o with what is stored now.
func Refresh[T any, P interface {
	*T
	client.Object
}](w *World, o P) error {
	stored := P(new(T))
	if err := Kube().Get(w.Context(), client.ObjectKeyFromObject(o), stored); err != nil {
		return err
	}
	*o = *stored
	return nil
}

// Change patches what edit changes in o, after reading it again.
func Change[T any, P interface {
	*T
	client.Object
}](w *World, o P, edit func()) {
	w.Helper()
	w.Must(Refresh(w, o))
	before := client.MergeFrom(o.DeepCopyObject().(P)) //nolint:forcetypeassert // A copy has the type of its original.
	edit()
	w.Must(Kube().Patch(w.Context(), o, before))
}

// Gone returns an error while an object exists.
func (w *World) Gone(o client.Object) error {
	into := o.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has the type of its original.
	err := Kube().Get(w.Context(), client.ObjectKeyFromObject(o), into)
	if kerrors.IsNotFound(err) || err == nil && o.GetUID() != "" && into.GetUID() != o.GetUID() {
		return nil
	}
	return errors.Join(err, fmt.Errorf("%T %s is still there, with the finalizers %v", o, o.GetName(), into.GetFinalizers()))
}

// List fills a list with the objects of the namespace.
func (w *World) List(list client.ObjectList, opts ...client.ListOption) {
	w.Helper()
	w.Must(Kube().List(w.Context(), list, append(opts, client.InNamespace(w.Namespace))...))
}

// Tokens returns the OperatorTokens of the namespace.
func (w *World) Tokens() []v1alpha1.OperatorToken {
	var list v1alpha1.OperatorTokenList
	w.List(&list)
	return list.Items
}

// Publications returns the TokenPublications of the namespace.
func (w *World) Publications() []v1alpha1.TokenPublication {
	var list v1alpha1.TokenPublicationList
	w.List(&list)
	return list.Items
}

// Events returns the messages of the namespace's events with a reason.
func (w *World) Events(reason string) []string {
	var list corev1.EventList
	w.List(&list, client.MatchingFields{"reason": reason})
	var messages []string
	for _, e := range list.Items {
		messages = append(messages, e.Message)
	}
	return messages
}

// Warnings returns how often each reason has been given in a warning about an object.
func (w *World) Warnings(about client.Object) map[string]int {
	var list corev1.EventList
	w.List(&list, client.MatchingFields{"type": corev1.EventTypeWarning, "involvedObject.uid": string(about.GetUID())})
	counts := map[string]int{}
	for _, e := range list.Items {
		counts[e.Reason] += int(e.Count)
	}
	return counts
}

// Records returns the revocation records of the namespace's resources.
func (w *World) Records() []record.Record {
	var list corev1.SecretList
	w.Must(Kube().List(w.Context(), &list, client.InNamespace(ProviderNamespace), client.MatchingLabels{v1alpha1.LabelRole: v1alpha1.RoleRecord}))
	var records []record.Record
	for i := range list.Items {
		if r, unreadable := recordstore.FromSecret(&list.Items[i]); unreadable == nil && r.Namespace == w.Namespace {
			records = append(records, r)
		}
	}
	return records
}

// NothingLeft returns an error while the World has a resource, a Secret with a
// token, a record, or a row of its user in a database that it was given.
func (w *World) NothingLeft() error {
	var planes controlplane.ControlPlaneList
	var consumers v1alpha1.TokenConsumerList
	w.List(&planes)
	w.List(&consumers)
	var exchanges v1alpha1.TokenExchangeList
	if err := Kube().List(w.Context(), &exchanges, client.InNamespace(w.Namespace)); !isMissingKind(err) {
		w.Must(err)
	}
	err := errors.Join(Equal("TokenExchanges", len(exchanges.Items), 0),
		Equal("ControlPlanes", len(planes.Items), 0), Equal("TokenConsumers", len(consumers.Items), 0), Equal("TokenPublications", len(w.Publications()), 0))
	if err != nil {
		return err
	}
	return w.NoTokenLeft()
}

// NoTokenLeft is NothingLeft without the ControlPlanes, TokenConsumers and TokenPublications.
func (w *World) NoTokenLeft() error {
	if err := Equal("OperatorTokens", len(w.Tokens()), 0); err != nil {
		return err
	}
	var list corev1.SecretList
	w.List(&list, client.HasLabels{v1alpha1.LabelRole})
	err := errors.Join(Equal("Secrets with tokens", len(list.Items), 0), Equal("records", len(w.Records()), 0))
	for _, db := range w.databases {
		err = errors.Join(err, Equal("rows in "+db.Name, db.Rows(), nil))
	}
	return err
}

// Published returns the token in a Secret, or "" if there is none.
func (w *World) Published(secret string) string {
	return string(Get[corev1.Secret](w, secret).Data[v1alpha1.KeyToken])
}

// ID returns the public half of a token.
func ID(token string) string {
	id, _, _ := strings.Cut(token, "-")
	return id
}

var tokenInText = regexp.MustCompile(`([0-9A-Za-z]{10})-[0-9A-Za-z]{22}`)

// Redact returns a text without the secret halves of the tokens in it.
func Redact(text string) string { return tokenInText.ReplaceAllString(text, "$1-...") }

// SameToken returns an error unless got is want. The error has only the tokens' IDs.
func SameToken(got, want string) error {
	if got != want && ID(got) == ID(want) {
		return fmt.Errorf("got token %q with another secret half, want it unchanged", ID(got))
	}
	return Expect(got == want, "got token %q, want %q", ID(got), ID(want))
}

// OtherToken returns an error if got is the unwanted token. The error has only the token's ID.
func OtherToken(got, unwanted string) error {
	return Expect(got != unwanted, "got token %q, want another", ID(got))
}

// TokenSecret returns the Secret of one token of an OperatorToken. It is empty if there is none.
func (w *World) TokenSecret(operatorToken, token string) *corev1.Secret {
	return Get[corev1.Secret](w, secrets.TokenName(operatorToken, ID(token)))
}

// HasReason returns an error unless a condition has a reason. Available is that of a true one.
func HasReason(c xpv2.Condition, want xpv2.ConditionReason) error {
	return Expect(c.Reason == want, "%s is %s with reason %q (%s), want %q", c.Type, c.Status, c.Reason, c.Message, want)
}

// Run runs a program of the sandbox with some input, and returns its output.
func (w *World) Run(stdin, name string, args ...string) (string, error) {
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(w.Context(), name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); err != nil {
		return out.String(), fmt.Errorf("%s: %w: %s", name, err, errs.String())
	}
	return out.String(), nil
}

// Apply applies manifests in the namespace with kubectl.
func (w *World) Apply(manifests string) error {
	_, err := w.Run(manifests, "kubectl", "--namespace", w.Namespace, "apply", "--server-side", "--force-conflicts", "--filename", "-")
	return err
}

func (w *World) dump() {
	out, err := w.Run("", "kubectl", "--namespace", w.Namespace, "get", "--output", "wide", "controlplanes,providerconfigs,operatortokens,tokenpublications,tokenconsumers,secrets,events")
	// An earlier release lacks this kind.
	exchanges, _ := w.Run("", "kubectl", "--namespace", w.Namespace, "get", "--output", "wide", "tokenexchanges")
	w.Logf("namespace %s (%v):\n%s%s", w.Namespace, err, out, exchanges)
}
