package harness

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// The names of what a World creates.
const (
	// DatabaseSecret has the database's URL, and ConfigName is the ProviderConfig for it.
	DatabaseSecret = "database"
	ConfigName     = "config"
	// PlaneName is the ControlPlane, which publishes PlaneSecret.
	PlaneName   = "coder"
	PlaneSecret = "coder-operator-token"
)

// User is the World's own Coder user. The names of further ones start with it,
// which tells the World's rows from others' in a shared database.
func (w *World) User() string {
	return fmt.Sprintf("u%x", sha256.Sum256([]byte(w.Namespace)))[:13]
}

// Owner returns a user with the role owner.
func Owner(name string) *v1alpha1.User { return &v1alpha1.User{Name: name, Roles: []string{"owner"}} }

// AnyUser returns a grant of any user.
func AnyUser(namespaces ...string) v1alpha1.Grant {
	return v1alpha1.Grant{Namespaces: namespaces, AnyUser: new(true)}
}

// PutSecret creates a Secret, or replaces its data.
func (w *World) PutSecret(name string, data map[string]string) {
	w.Helper()
	s := Get[corev1.Secret](w, name)
	s.Data, s.StringData = nil, data
	if s.UID != "" {
		w.Must(Kube().Update(w.Context(), s))
		return
	}
	s.ObjectMeta = w.Meta(name)
	w.Create(s)
}

// PointAt puts a URL in DatabaseSecret.
func (w *World) PointAt(url string) {
	w.Helper()
	w.PutSecret(DatabaseSecret, map[string]string{"url": url})
}

func database() v1alpha1.Database {
	return v1alpha1.Database{SecretRef: v1alpha1.SecretKeyReference{SecretReference: v1alpha1.SecretReference{Name: DatabaseSecret}}}
}

// Config creates the ProviderConfig ConfigName, for DatabaseSecret.
func (w *World) Config(edits ...func(*v1alpha1.ProviderConfig)) *v1alpha1.ProviderConfig {
	w.Helper()
	return create(w, &v1alpha1.ProviderConfig{ObjectMeta: w.Meta(ConfigName), Spec: v1alpha1.ProviderConfigSpec{Database: database()}}, edits)
}

// Token creates an OperatorToken for ConfigName and the World's user. Its
// published Secret has its name.
func (w *World) Token(name string, edits ...func(*v1alpha1.OperatorToken)) *v1alpha1.OperatorToken {
	w.Helper()
	t := &v1alpha1.OperatorToken{ObjectMeta: w.Meta(name), Spec: v1alpha1.OperatorTokenSpec{
		ProviderConfigRef:          v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: ConfigName},
		WriteConnectionSecretToRef: &v1alpha1.SecretReference{Name: v1alpha1.ObjectName(name)},
	}}
	t.Spec.ForProvider.User = *Owner(w.User())
	return create(w, t, edits)
}

// Plane creates the ControlPlane PlaneName, for DatabaseSecret and the World's user.
func (w *World) Plane(edits ...func(*controlplane.ControlPlane)) *controlplane.ControlPlane {
	w.Helper()
	cp := &controlplane.ControlPlane{ObjectMeta: w.Meta(PlaneName), Spec: controlplane.ControlPlaneSpec{Database: database()}}
	cp.Spec.OperatorAccess.Token.User = *Owner(w.User())
	return create(w, cp, edits)
}

func create[T client.Object](w *World, o T, edits []func(T)) T {
	w.Helper()
	for _, edit := range edits {
		edit(o)
	}
	w.Create(o)
	return o
}

// AwaitToken waits until an OperatorToken is ready with another token than the
// given one, which may be "", and returns it.
func (w *World) AwaitToken(t *v1alpha1.OperatorToken, not string) (token string) {
	w.Helper()
	w.Eventually("OperatorToken "+t.Name+" has a new token", func() error {
		if err := Refresh(w, t); err != nil {
			return err
		}
		if err := HasReason(t.GetCondition(xpv2.TypeReady), xpv2.ReasonAvailable); err != nil {
			return err
		}
		token = w.Published(string(t.Spec.WriteConnectionSecretToRef.Name))
		return errors.Join(Expect(token != "" && token != not, "got token %q, want one that is not %q", ID(token), ID(not)), Equal("status.atProvider.id", t.Status.AtProvider.ID, ID(token)))
	})
	return token
}

// AwaitPlane waits until a ControlPlane is ready on a database with another
// token than the given one, which may be "", and returns it.
func (w *World) AwaitPlane(cp *controlplane.ControlPlane, db *Database, not string) (token string) {
	w.Helper()
	w.Eventually("the ControlPlane is ready on "+db.Name, func() error {
		if err := Refresh(w, cp); err != nil {
			return err
		}
		if !cp.Status.OperatorAccessReady {
			return fmt.Errorf("not ready: %+v", cp.Status.Conditions)
		}
		token = w.Published(cp.Status.OperatorTokenSecretRef.Name)
		return errors.Join(Equal("deployment", cp.Status.DeploymentID, db.DeploymentID),
			OtherToken(token, not), Equal("status.operatorTokenID", cp.Status.OperatorTokenID, ID(token)))
	})
	return token
}

// AwaitReason waits until an OperatorToken's condition has a reason, and returns its message.
func (w *World) AwaitReason(t *v1alpha1.OperatorToken, of xpv2.ConditionType, want xpv2.ConditionReason) string {
	w.Helper()
	w.Eventually("OperatorToken "+t.Name+" gives its reason", func() error {
		return errors.Join(Refresh(w, t), HasReason(t.GetCondition(of), want))
	})
	return t.GetCondition(of).Message
}

// AwaitPlaneReason waits until a ControlPlane gives a reason, and returns its message.
func (w *World) AwaitPlaneReason(cp *controlplane.ControlPlane, want xpv2.ConditionReason) string {
	w.Helper()
	w.Eventually("the ControlPlane gives its reason", func() error {
		return errors.Join(Refresh(w, cp), HasReason(cp.Status.GetCondition(controlplane.TypeOperatorAccess), want))
	})
	return cp.Status.GetCondition(controlplane.TypeOperatorAccess).Message
}

// Now returns this second, for rotateAt and revokeAt.
func Now() v1alpha1.Time { return v1alpha1.NewTime(time.Now()) }

// ClusterConfig creates a ClusterProviderConfig for the World's database Secret.
func (w *World) ClusterConfig(grants ...v1alpha1.Grant) *v1alpha1.ClusterProviderConfig {
	w.Helper()
	c := &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}, Spec: v1alpha1.ClusterProviderConfigSpec{Grants: grants}}
	c.Spec.Database.SecretRef.Name, c.Spec.Database.SecretRef.Namespace = DatabaseSecret, v1alpha1.NamespaceName(w.Namespace)
	w.Create(c)
	w.Defer(func() { w.Must(client.IgnoreNotFound(Kube().Delete(w.Context(), c))) })
	return c
}

// Using makes an OperatorToken refer to a ClusterProviderConfig.
func Using(c *v1alpha1.ClusterProviderConfig) func(*v1alpha1.OperatorToken) {
	return func(t *v1alpha1.OperatorToken) {
		t.Spec.ProviderConfigRef = v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: v1alpha1.ObjectName(c.Name)}
	}
}
