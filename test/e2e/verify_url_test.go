package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// This is how Coder's Helm chart is often set up: TLS from a private authority, and a
// Service whose plain port redirects to the access URL.
func TestVerifyURLBehindARedirectAndAPrivateAuthority(t *testing.T) {
	w := parallelWorld(t)
	db, dir := w.Database(), t.TempDir()
	plainAddress, tlsAddress := harness.FreeAddress(), harness.FreeAddress()
	accessURL := "https://" + strings.Replace(tlsAddress, "127.0.0.1", "localhost", 1)
	certificate, certFile, keyFile := harness.ServerCertificate(), filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	w.Must(errors.Join(os.WriteFile(certFile, []byte(certificate.Cert), 0o600), os.WriteFile(keyFile, []byte(certificate.Key), 0o600)))
	coder := exec.Command("coder", "server", "--no-open")
	coder.Env = append(os.Environ(), "CODER_PG_CONNECTION_URL="+db.URL, "CODER_CONFIG_DIR="+dir, "CODER_CACHE_DIRECTORY="+filepath.Join(dir, "cache"),
		"CODER_HTTP_ADDRESS="+plainAddress, "CODER_ACCESS_URL="+accessURL, "CODER_REDIRECT_TO_ACCESS_URL=true",
		"CODER_TLS_ENABLE=true", "CODER_TLS_ADDRESS="+tlsAddress, "CODER_TLS_CERT_FILE="+certFile, "CODER_TLS_KEY_FILE="+keyFile)
	w.Cleanup(w.Start(coder))

	w.PointAt(db.URL)
	plane := w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.VerifyURL = v1alpha1.URL("http://" + plainAddress) })
	connectionAwaitPlane(w, plane, v1alpha1.ReasonCoderUnreachable, "it redirects to "+accessURL+"; set verifyURL to that")

	harness.Change(w, plane, func() { plane.Spec.VerifyURL = v1alpha1.URL(accessURL) })
	connectionAwaitPlane(w, plane, v1alpha1.ReasonCoderUnreachable, "unknown authority; set verifyCASecretRef")

	authority := v1alpha1.SecretKeyReference{SecretReference: v1alpha1.SecretReference{Name: "authority"}}
	harness.Change(w, plane, func() { plane.Spec.VerifyCASecretRef = &authority })
	connectionAwaitPlane(w, plane, v1alpha1.ReasonSecretNotFound, w.Namespace+"/authority")
	w.PutSecret("authority", map[string]string{"tls.crt": certificate.Cert})
	connectionAwaitPlane(w, plane, v1alpha1.ReasonSecretKeyNotFound, "under the key ca.crt, and has only tls.crt")
	w.PutSecret("authority", map[string]string{"ca.crt": "no certificate"})
	connectionAwaitPlane(w, plane, v1alpha1.ReasonCoderUnreachable, "in PEM form")
	w.PutSecret("authority", map[string]string{"ca.crt": harness.PostgresCA()})
	w.Must(db.Accepts(w.AwaitPlane(plane, db, "")))

	// A ClusterProviderConfig looks for the authority beside the database's Secret.
	shared := w.ClusterConfig()
	harness.Change(w, shared, func() {
		shared.Spec.VerifyURL, shared.Spec.VerifyCASecretRef = v1alpha1.URL(accessURL), &v1alpha1.VerifyCAReference{SecretKeyReference: authority}
	})
	w.Eventually("the ClusterProviderConfig is ready", func() error {
		err := harness.Refresh(w, shared)
		ready := shared.Status.GetCondition(xpv2.TypeReady)
		return errors.Join(err, harness.HasReason(ready, xpv2.ReasonAvailable), harness.Equal("generation", ready.ObservedGeneration, shared.Generation))
	})
}

func TestATokenIsRenewedWhileVerifyURLDoesNotAnswer(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	harness.Change(w, s.plane, func() { s.plane.Spec.VerifyURL = v1alpha1.URL("http://" + harness.FreeAddress()) })
	w.AwaitPlaneReason(s.plane, v1alpha1.ReasonCoderUnreachable)

	s.change(func(t *settings) { t.RotateAt = harness.Now() })
	w.Eventually("another token is published, and the status does not deny it", func() error {
		token := w.Published(harness.PlaneSecret)
		err := errors.Join(harness.Refresh(w, s.plane), harness.OtherToken(token, old), db.Accepts(token))
		access := s.plane.Status.GetCondition(controlplane.TypeOperatorAccess)
		return errors.Join(err, harness.Equal("operatorTokenID", s.plane.Status.OperatorTokenID, harness.ID(token)),
			harness.HasReason(access, v1alpha1.ReasonCoderUnreachable),
			harness.Expect(!strings.Contains(access.Message, "not renewed"), "it says %q, want no \"not renewed\" in it", access.Message))
	})
}
