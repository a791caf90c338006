package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"text/template"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	crossplaneNamespace = "crossplane-system"
	crossplaneDir       = stateDir + "/crossplane"
	clientSecret        = "crossplane-tls-client"
)

// roleTemplates are the files of Crossplane's Helm chart that grant it permissions.
var roleTemplates = []string{
	"clusterrole.yaml",
	"clusterrolebinding.yaml",
	"rbac-manager-allowed-provider-permissions.yaml",
	"rbac-manager-clusterrole.yaml",
	"rbac-manager-clusterrolebinding.yaml",
	"rbac-manager-managed-clusterroles.yaml",
}

// startCrossplane runs core and the RBAC manager with the accounts and roles of Crossplane's chart.
func (s *sandbox) startCrossplane(ctx context.Context, client kubernetes.Interface) error {
	data, err := toolData("crossplane-core")
	if err != nil {
		return err
	}
	// Core fails with "read/write on closed pipe" if its package cache does not exist.
	if err := os.MkdirAll(crossplaneDir+"/packages", 0o700); err != nil {
		return fmt.Errorf("cannot create Crossplane's package cache: %w", err)
	}
	if err := s.applyRoles(ctx, filepath.Join(data, "charts/crossplane/templates")); err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: crossplaneNamespace}}
	if _, err := client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("cannot create Crossplane's namespace: %w", err)
	}
	core, err := s.kubeconfigFor(ctx, client, "crossplane")
	if err != nil {
		return err
	}
	rbacManager, err := s.kubeconfigFor(ctx, client, "rbac-manager")
	if err != nil {
		return err
	}

	env := []string{
		"KUBECONFIG=" + core, "POD_NAMESPACE=" + crossplaneNamespace, "ENABLE_WEBHOOKS=false",
		"CRDS_PATH=" + filepath.Join(data, "crds"), "XPKG_CACHE_DIR=" + crossplaneDir + "/packages",
		"TLS_CA_SECRET_NAME=crossplane-root-ca", "TLS_CLIENT_SECRET_NAME=" + clientSecret, "TLS_CLIENT_CERTS_DIR=" + crossplaneDir,
		// The RBAC manager takes 8080, and has no setting for it.
		"METRICS_PORT=" + crossplaneMetricsPort, "HEALTH_PROBE_PORT=" + crossplaneHealthPort,
	}
	// This fails until its role is aggregated and its own CRDs are served; in a pod it would be restarted.
	// It gets no default activation policy, as the packages must not need one.
	if err := await(ctx, "Crossplane to initialize", func(ctx context.Context) error {
		return s.run(ctx, process{log: "crossplane", env: env, args: []string{"crossplane-core", "core", "init"}})
	}); err != nil {
		return err
	}
	if err := s.run(ctx, process{log: "install", args: []string{
		"kubectl", "apply", "--server-side", "--filename", filepath.Join(os.Getenv("SANDBOX_CHECKOUT"), "cluster/sandbox/default-runtime.yaml"),
	}}); err != nil {
		return err
	}
	if err := writeClientCertificate(ctx, client); err != nil {
		return err
	}
	if err := s.start(ctx, process{log: "crossplane", env: env, args: []string{"crossplane-core", "core", "start"}}); err != nil {
		return err
	}
	return s.start(ctx, process{log: "rbac-manager", env: []string{"KUBECONFIG=" + rbacManager}, args: []string{
		"crossplane-core", "rbac", "start", "--provider-clusterrole=crossplane:allowed-provider-permissions",
	}})
}

// applyRoles renders the chart's roles with its default values. Only their labels need Helm's functions.
func (s *sandbox) applyRoles(ctx context.Context, templates string) error {
	chart := template.Must(template.New("crossplane.name").Funcs(template.FuncMap{
		"include": func(string, any) string { return "" },
		"indent":  func(int, string) string { return "" },
	}).Parse("crossplane"))
	values := struct {
		Release map[string]string
		Values  map[string]map[string]bool
	}{
		Release: map[string]string{"Namespace": crossplaneNamespace},
		Values:  map[string]map[string]bool{"rbacManager": {"deploy": true}, "serviceAccount": {"create": true}},
	}

	var roles bytes.Buffer
	for _, name := range roleTemplates {
		if _, err := chart.ParseFiles(filepath.Join(templates, name)); err != nil {
			return fmt.Errorf("cannot parse Crossplane's chart: %w", err)
		}
		roles.WriteString("\n---\n")
		if err := chart.ExecuteTemplate(&roles, name, values); err != nil {
			return fmt.Errorf("cannot render Crossplane's chart: %w", err)
		}
	}
	const path = crossplaneDir + "/roles.yaml"
	if err := os.WriteFile(path, roles.Bytes(), 0o600); err != nil {
		return fmt.Errorf("cannot write Crossplane's roles: %w", err)
	}
	return s.run(ctx, process{log: "install", args: []string{"kubectl", "create", "--validate=false", "--filename", path}})
}

// kubeconfigFor creates a service account in Crossplane's namespace, and returns a file that logs in as it.
func (s *sandbox) kubeconfigFor(ctx context.Context, client kubernetes.Interface, name string) (string, error) {
	accounts := client.CoreV1().ServiceAccounts(crossplaneNamespace)
	if _, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
		return "", fmt.Errorf("cannot create the service account %s: %w", name, err)
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(365 * 24 * 3600))}}
	token, err := accounts.CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot get a token for %s: %w", name, err)
	}
	path := crossplaneDir + "/" + name + ".kubeconfig"
	return path, writeKubeconfig(path, s.clientPort(), token.Status.Token)
}

// writeClientCertificate stands in for the volume that core authenticates to functions with.
func writeClientCertificate(ctx context.Context, client kubernetes.Interface) error {
	secret, err := client.CoreV1().Secrets(crossplaneNamespace).Get(ctx, clientSecret, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("cannot get Crossplane's client certificate: %w", err)
	}
	for name, content := range secret.Data {
		if err := os.WriteFile(filepath.Join(crossplaneDir, name), content, 0o600); err != nil {
			return fmt.Errorf("cannot write Crossplane's client certificate: %w", err)
		}
	}
	return nil
}
