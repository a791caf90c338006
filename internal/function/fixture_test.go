package function

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/protobuf/types/known/structpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Whole moves are tested with the provider, in the random histories and end to end.
// The tests here pin each step.

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	connection = "fingerprint"
	secretName = "coder-operator-token"
)

// A cluster is what Crossplane would show the function.
type cluster struct {
	t  *testing.T
	xr *controlplane.ControlPlane
	// objects are by their keys. Crossplane has a reference to each that is not in unreferenced.
	objects      map[string]client.Object
	unreferenced map[string]bool
}

// newCluster has a ControlPlane that is ready on the Coder deployment "a".
func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{t: t, objects: map[string]client.Object{}, unreferenced: map[string]bool{}, xr: &controlplane.ControlPlane{
		TypeMeta:   metav1.TypeMeta{Kind: controlplane.ControlPlaneKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "coder", UID: "plane"},
	}}
	c.xr.Spec.Database.SecretRef.Name = "db"
	c.xr.Status.OperatorAccessReady = true
	c.xr.Status.SetConditions(xpv2.ReconcileSuccess())
	c.add(configKey, c.names().providerConfig())
	c.configFinds("a")
	c.addToken("a")
	c.add(publicationKey, (&move{input: c.names(), tokenRef: c.tokenName("a")}).tokenPublication())
	c.publishes("a")
	return c
}

// names gives the names of the ControlPlane's resources.
func (c *cluster) names() *input {
	return &input{xr: *c.xr, owner: secrets.Owner{Kind: c.xr.Kind, Name: c.xr.Name, UID: c.xr.UID}}
}

func (c *cluster) tokenName(id string) string { return c.names().nameOf(tokenKeyPrefix + id) }

// add stores an object as Crossplane would compose it.
func (c *cluster) add(key string, o client.Object) {
	meta.AddAnnotations(o, map[string]string{secrets.AnnotationComposedKey: key})
	o.SetUID(types.UID(key))
	o.SetNamespace(c.xr.Namespace)
	o.SetGeneration(1)
	o.SetOwnerReferences([]metav1.OwnerReference{{Kind: c.xr.Kind, Name: c.xr.Name, UID: c.xr.UID, Controller: new(true)}})
	c.objects[key] = o
}

func stored[T client.Object](c *cluster, key string) T {
	o, _ := c.objects[key].(T)
	return o
}

func (c *cluster) config() *v1alpha1.ProviderConfig {
	return stored[*v1alpha1.ProviderConfig](c, configKey)
}

func (c *cluster) publication() *v1alpha1.TokenPublication {
	return stored[*v1alpha1.TokenPublication](c, publicationKey)
}

func (c *cluster) token(id string) *v1alpha1.OperatorToken {
	return stored[*v1alpha1.OperatorToken](c, tokenKeyPrefix+id)
}

// ready returns a Ready condition about an object's generation. It is true if why is "".
func ready(o metav1.Object, why problem.Reason) xpv2.Condition {
	var p *problem.Problem
	if why != "" {
		p = problem.New(why, "the provider's words")
	}
	return conditions.FromProblem(xpv2.TypeReady, p).WithObservedGeneration(o.GetGeneration())
}

func (c *cluster) configFinds(id string) {
	status := &c.config().Status
	status.DeploymentID, status.ObservedConnection = id, connection
	status.MoveID += id
	status.SetConditions(ready(c.config(), ""))
}

// addToken adds an OperatorToken that has minted the token "token-<id>".
func (c *cluster) addToken(id string) {
	token := (&move{input: c.names()}).operatorToken(&coderDeployment{id: id, state: controlplane.DatabaseActive})
	c.add(tokenKeyPrefix+id, token)
	// The API server fills in the default policies.
	token.Spec.ManagementPolicies = everything
	meta.SetExternalName(token, "token-"+id)
	token.Status.AtProvider = v1alpha1.OperatorTokenObservation{ID: "token-" + id, ObservedConnection: connection, ExpiresAt: &metav1.Time{Time: now}}
	token.SetConditions(ready(token, ""))
}

func (c *cluster) addConsumer(workload v1alpha1.WorkloadReference) {
	c.add(consumerKey(workload), (&move{input: c.names()}).tokenConsumer(workload))
}

// publishes has the provider report on the publication's spec, with a token in the Secret.
func (c *cluster) publishes(id string) {
	p := c.publication()
	p.Status = v1alpha1.TokenPublicationStatus{TokenName: c.token(id).Name, TokenID: "token-" + id, DeploymentID: id, SecretName: secretName, SecretUID: "secret"}
	p.Status.SetConditions(ready(p, ""))
}

func (c *cluster) refersTo(id string) {
	c.publication().Spec.TokenRef.Name = v1alpha1.ObjectName(c.tokenName(id))
	c.publication().Generation++
	c.publication().Annotations[annotationMove] = fmt.Sprintf("%d/%s", c.xr.Generation, c.config().Status.MoveID)
}

func (c *cluster) resourceOf(o any) *fnv1.Resource {
	s := &structpb.Struct{}
	if err := convert(o, s); err != nil {
		c.t.Fatal(err)
	}
	return &fnv1.Resource{Resource: s}
}

func (c *cluster) request() *fnv1.RunFunctionRequest {
	req := &fnv1.RunFunctionRequest{
		Observed:          &fnv1.State{Composite: c.resourceOf(c.xr), Resources: map[string]*fnv1.Resource{}},
		RequiredResources: map[string]*fnv1.Resources{},
	}
	for key, o := range c.objects {
		if !c.unreferenced[key] {
			req.Observed.Resources[key] = c.resourceOf(o)
		}
	}
	for name, selector := range c.names().requirements() {
		req.RequiredResources[name] = &fnv1.Resources{}
		for _, o := range c.objects {
			if o.GetObjectKind().GroupVersionKind().Kind == selector.GetKind() && slices.Contains([]string{"", o.GetName()}, selector.GetMatchName()) {
				req.RequiredResources[name].Items = append(req.RequiredResources[name].Items, c.resourceOf(o))
			}
		}
	}
	return req
}

func run(t *testing.T, req *fnv1.RunFunctionRequest) *fnv1.RunFunctionResponse {
	t.Helper()
	rsp, err := (&Function{Log: logging.NewNopLogger(), Now: func() time.Time { return now }}).RunFunction(t.Context(), req)
	if err != nil || len(rsp.GetResults()) > 0 {
		t.Fatalf("the function must neither fail nor leave events: %v, %v", err, rsp.GetResults())
	}
	return rsp
}

// desiredAs returns a desired resource. It is empty if there is none.
func desiredAs[T any](t *testing.T, r *fnv1.Resource) (o T) {
	t.Helper()
	if err := convert(r.GetResource().AsMap(), &o); err != nil {
		t.Fatal(err)
	}
	return o
}

// An outcome sums up a response.
type outcome struct {
	Reason string
	// Tokens has the Coder deployment of each desired OperatorToken, and " retires" if it is told to.
	Tokens []string
	// TokenRef is the Coder deployment that the publication names, and Status the one in status.
	TokenRef, Status string
}

func (c *cluster) outcome() outcome {
	rsp := run(c.t, c.request())
	resources := rsp.GetDesired().GetResources()
	status := desiredAs[controlplane.ControlPlane](c.t, rsp.GetDesired().GetComposite()).Status
	got := outcome{Reason: rsp.GetConditions()[0].GetReason(), Status: status.DeploymentID}
	if status.OperatorAccessReady != (got.Reason == string(xpv2.ReasonAvailable)) {
		c.t.Errorf("operatorAccessReady is %t with the reason %s", status.OperatorAccessReady, got.Reason)
	}

	tokenRef := desiredAs[v1alpha1.TokenPublication](c.t, resources[publicationKey]).Spec.TokenRef.Name
	for _, id := range []string{"a", "b", "c"} {
		if string(tokenRef) == c.tokenName(id) {
			got.TokenRef = id
		}
		switch desiredAs[v1alpha1.OperatorToken](c.t, resources[tokenKeyPrefix+id]).Annotations[v1alpha1.AnnotationRetire] {
		case "false":
			got.Tokens = append(got.Tokens, id)
		case "true":
			got.Tokens = append(got.Tokens, id+" retires")
		}
	}
	return got
}
