package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The ports that packages listen on in a cluster.
const (
	metricsPort = 8080
	healthPort  = 8081
	// mainPort is that of a function, and of the exchange service.
	mainPort = 9443

	// Each pod has a loopback address of its own, but Crossplane's RBAC manager takes 8080 on all of them.
	portShift = 10000

	pollInterval = 100 * time.Millisecond
	podTimeout   = 15 * time.Second
)

// address is where the container listens for what would be this port in a cluster.
func (c *container) address(port int) string {
	return net.JoinHostPort(c.ip, strconv.Itoa(port+portShift))
}

func (k *kubelet) nextAddress() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.addresses++
	return fmt.Sprintf("127.100.%d.%d", k.addresses/250, k.addresses%250+1)
}

// functionHost is the name under which Crossplane calls a pod, if it is a function's.
func functionHost(pod *corev1.Pod) string {
	function := pod.Labels["pkg.crossplane.io/function"]
	if function == "" {
		return ""
	}
	return function + "." + pod.Namespace
}

// exposeFunction stands in for the Service of a function and its DNS name.
func (k *kubelet) exposeFunction(ctx context.Context, host string) error {
	k.mu.Lock()
	exposed := k.services[host]
	k.services[host] = true
	k.mu.Unlock()
	if exposed {
		return nil
	}

	ip := k.nextAddress()
	hosts, err := os.OpenFile(k.HostsFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fmt.Errorf("cannot open the hosts file: %w", err)
	}
	_, err = fmt.Fprintln(hosts, ip, host)
	if err := errors.Join(err, hosts.Close()); err != nil {
		return fmt.Errorf("cannot add %s to the hosts file: %w", host, err)
	}
	return k.forward(ctx, net.JoinHostPort(ip, strconv.Itoa(mainPort)), mainPort, func() *container {
		return k.oldest(func(c *container) bool { return functionHost(c.pod) == host })
	})
}

func (k *kubelet) exposeProviderMetrics(ctx context.Context) error {
	return k.forward(ctx, k.ProviderMetrics, metricsPort, func() *container {
		return k.oldest(func(c *container) bool { return c.kind() == "provider" })
	})
}

// exposeExchange spreads connections over the replicas that are ready, as a Service does.
func (k *kubelet) exposeExchange(ctx context.Context) error {
	return k.forward(ctx, k.Exchange, mainPort, func() *container {
		k.mu.Lock()
		defer k.mu.Unlock()
		ready := slices.DeleteFunc(slices.Clone(k.containers), func(c *container) bool { return c.kind() != "exchange" || !c.state().ready })
		if len(ready) == 0 {
			return nil
		}
		return ready[rand.IntN(len(ready))]
	})
}

// forward passes each connection on to the container that pick returns, which is nil if there is none yet.
func (k *kubelet) forward(ctx context.Context, address string, port int, pick func() *container) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				k.Log.Printf("cannot accept connections on %s: %v", address, err)
				return
			}
			go k.connect(ctx, client, port, pick)
		}
	}()
	return nil
}

// connect waits out a restart, which spares the client its own, longer, back-off.
func (k *kubelet) connect(ctx context.Context, client net.Conn, port int, pick func() *container) {
	defer client.Close()
	var server net.Conn
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, podTimeout, true, func(context.Context) (bool, error) {
		if c := pick(); c != nil {
			server, _ = net.Dial("tcp", c.address(port)) // It is refused until the process listens.
		}
		return server != nil, nil
	}); err != nil {
		k.Log.Printf("cannot find a pod that listens for %s", client.LocalAddr())
		return
	}
	// Either side's error just ends the connection.
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}
