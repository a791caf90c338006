package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	kubernetesCA keyPair = "kubernetes-ca"
	apiServer    keyPair = "kube-apiserver"

	adminKubeconfig = stateDir + "/admin.kubeconfig"
)

// workloadControllers leave out whatever watches over nodes, as the one node sends no heartbeat.
var workloadControllers = []string{
	"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "job", "namespace",
	"replicaset", "resourcequota", "root-ca-cert-publisher", "serviceaccount", "statefulset",
}

// startKubernetes starts the control plane, and returns an administrator's client.
func (s *sandbox) startKubernetes(ctx context.Context) (kubernetes.Interface, error) {
	if err := s.startAPIServer(ctx); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", adminKubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot create a Kubernetes client: %w", err)
	}
	if err := await(ctx, "kube-apiserver", func(ctx context.Context) error {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}); err != nil {
		return nil, err
	}
	if err := s.startControllers(ctx, "kube-controller-manager", workloadControllers...); err != nil {
		return nil, err
	}
	return client, s.start(ctx, process{log: "kube-scheduler", args: controlPlaneArgs("kube-scheduler")})
}

func (s *sandbox) startAPIServer(ctx context.Context) error {
	if err := writeCertificates(kubernetesCA, apiServer, net.IPv4(127, 0, 0, 1)); err != nil {
		return err
	}
	// A token and no client certificate, so that a test's proxy can pass on another's identity.
	token := rand.Text()
	if err := os.WriteFile(stateDir+"/tokens.csv", []byte(token+",admin,admin,system:masters\n"), 0o600); err != nil {
		return fmt.Errorf("cannot write the administrator's token: %w", err)
	}
	if err := writeKubeconfig(adminKubeconfig, apiServerPort, token); err != nil {
		return err
	}
	if err := s.start(ctx, process{log: "etcd", args: []string{
		"etcd", "--data-dir", stateDir + "/etcd", "--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL,
		"--listen-peer-urls=http://127.0.0.1:2380",
	}}); err != nil {
		return err
	}
	if err := await(ctx, "etcd", answers(etcdURL+"/health")); err != nil {
		return err
	}
	return s.start(ctx, process{log: "kube-apiserver", args: []string{
		"kube-apiserver", "--etcd-servers", etcdURL, "--bind-address=127.0.0.1", "--secure-port", apiServerPort,
		"--tls-cert-file", apiServer.cert(), "--tls-private-key-file", apiServer.key(),
		"--authorization-mode=RBAC", "--token-auth-file", stateDir + "/tokens.csv",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file", apiServer.cert(), "--service-account-signing-key-file", apiServer.key(),
		"--service-cluster-ip-range=10.96.0.0/16",
		// A loopback address is not a valid endpoint of the kubernetes Service.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		// Without a node controller, nothing would lift the taint from a new node.
		"--disable-admission-plugins=TaintNodesByCondition",
	}})
}

func (s *sandbox) startControllers(ctx context.Context, log string, controllers ...string) error {
	return s.start(ctx, process{log: log, args: append(controlPlaneArgs("kube-controller-manager"),
		"--controllers", strings.Join(controllers, ","), "--root-ca-file", kubernetesCA.cert())})
}

// controlPlaneArgs lift the default rate limits, which one busy test would use up for all.
func controlPlaneArgs(program string) []string {
	return []string{
		program, "--kubeconfig", adminKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
	}
}

func writeKubeconfig(path, port, token string) error {
	const name = "sandbox"
	ca, err := os.ReadFile(kubernetesCA.cert())
	if err != nil {
		return fmt.Errorf("cannot read the cluster's authority: %w", err)
	}
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://127.0.0.1:" + port, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
