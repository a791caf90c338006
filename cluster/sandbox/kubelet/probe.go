package kubelet

import (
	"context"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const probeInterval = 2 * time.Second

// probe keeps the container's readiness current until the context ends. It is not ready
// before its startup probe has passed once.
func (k *kubelet) probe(ctx context.Context, c *container) {
	spec := c.pod.Spec.Containers[0]
	started := false
	for {
		started = started || c.passes(ctx, spec.StartupProbe)
		ready := started && c.passes(ctx, spec.ReadinessProbe)
		if ready != c.state().ready {
			k.update(c, func(s *state) { s.ready = ready })
		}
		interval := pollInterval
		if ready {
			interval = probeInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// passes runs a probe by HTTP or TCP. Any other passes, as does none.
func (c *container) passes(ctx context.Context, probe *corev1.Probe) bool {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	switch {
	case probe != nil && probe.HTTPGet != nil:
		return answers(ctx, "http://"+c.probeAddress(probe.HTTPGet.Port)+probe.HTTPGet.Path)
	case probe != nil && probe.TCPSocket != nil:
		return accepts(ctx, c.probeAddress(probe.TCPSocket.Port))
	}
	return true
}

func (c *container) probeAddress(port intstr.IntOrString) string {
	for _, named := range c.pod.Spec.Containers[0].Ports {
		if named.Name == port.String() {
			return c.address(int(named.ContainerPort))
		}
	}
	return c.address(port.IntValue())
}

func answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}

func accepts(ctx context.Context, address string) bool {
	var dialer net.Dialer
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	connection.Close()
	return true
}
