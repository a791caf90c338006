package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// A cluster is the API server, as kubectl's flags choose it.
type cluster struct {
	client.Client

	// namespace is that of the flag, or else of the context. hasNamespaceFlag says which.
	namespace        string
	hasNamespaceFlag bool

	// lastDate is the time that the server gave in its last answer, in Unix seconds.
	lastDate atomic.Int64
}

func (p *plugin) connect() (*cluster, error) {
	c := &cluster{}
	config, err := p.kubeFlags.ToRESTConfig()
	if err == nil {
		c.namespace, c.hasNamespaceFlag, err = p.kubeFlags.ToRawKubeConfigLoader().Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	if len(validation.IsDNS1123Label(c.namespace)) > 0 {
		return nil, failf(exitUsage, "that is not the name of a namespace")
	}
	// The few requests of a command need no limit, and a wait has its own pace.
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dateReader{next: next, cluster: c} })

	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), controlplane.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	c.Client, err = client.New(config, client.Options{Scheme: scheme, Mapper: knownKinds(), FieldOwner: "kubectl-coder-token"})
	return c, err
}

// knownKinds saves the requests for discovery, which are many where Crossplane runs.
func knownKinds() apimeta.RESTMapper {
	mapper := apimeta.NewDefaultRESTMapper(nil)
	for _, kind := range []string{v1alpha1.OperatorTokenKind, v1alpha1.ProviderConfigKind, v1alpha1.TokenPublicationKind, v1alpha1.TokenConsumerKind, v1alpha1.TokenExchangeKind} {
		mapper.Add(v1alpha1.GroupVersion.WithKind(kind), apimeta.RESTScopeNamespace)
	}
	mapper.Add(v1alpha1.GroupVersion.WithKind(v1alpha1.ClusterProviderConfigKind), apimeta.RESTScopeRoot)
	mapper.Add(controlplane.GroupVersion.WithKind(controlplane.ControlPlaneKind), apimeta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), apimeta.RESTScopeRoot)
	return mapper
}

type dateReader struct {
	next    http.RoundTripper
	cluster *cluster
}

func (d dateReader) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := d.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		d.cluster.lastDate.Store(date.Unix())
	}
	return resp, nil
}

// now returns the time of the server's last answer. A revokeAt by a laptop's clock would
// spare the newest keys if that clock is slow, and would wait if it is fast.
func (c *cluster) now() time.Time { return time.Unix(c.lastDate.Load(), 0) }

// refresh replaces an object with the stored one.
func refresh[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c *cluster, o P) error {
	// Decoding into o itself would keep the fields that are gone.
	var stored T
	if err := c.Get(ctx, client.ObjectKeyFromObject(o), P(&stored)); err != nil {
		return err
	}
	*o = stored
	return nil
}
