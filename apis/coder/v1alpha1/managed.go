package v1alpha1

import (
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
)

var (
	_ resource.ModernManaged = &OperatorToken{}
	_ resource.ManagedList   = &OperatorTokenList{}
)

// GetCondition returns the condition of the given type.
func (t *OperatorToken) GetCondition(ct xpv2.ConditionType) xpv2.Condition {
	return t.Status.GetCondition(ct)
}

// SetConditions replaces the conditions of the same types.
func (t *OperatorToken) SetConditions(c ...xpv2.Condition) {
	t.Status.SetConditions(c...)
}

// GetManagementPolicies returns what the provider may do.
func (t *OperatorToken) GetManagementPolicies() xpv2.ManagementPolicies {
	return xpv2.ManagementPolicies(t.Spec.ManagementPolicies)
}

// SetManagementPolicies sets what the provider may do.
func (t *OperatorToken) SetManagementPolicies(p xpv2.ManagementPolicies) {
	t.Spec.ManagementPolicies = ManagementPolicies(p)
}

// GetProviderConfigReference returns the config that says how to reach the database.
func (t *OperatorToken) GetProviderConfigReference() *xpv2.ProviderConfigReference {
	return &xpv2.ProviderConfigReference{Kind: t.Spec.ProviderConfigRef.Kind, Name: string(t.Spec.ProviderConfigRef.Name)}
}

// SetProviderConfigReference sets the config that says how to reach the database.
func (t *OperatorToken) SetProviderConfigReference(r *xpv2.ProviderConfigReference) {
	t.Spec.ProviderConfigRef = ConfigReference{}
	if r != nil {
		t.Spec.ProviderConfigRef = ConfigReference{Kind: r.Kind, Name: ObjectName(r.Name)}
	}
}

// GetWriteConnectionSecretToReference returns nil, which turns off
// crossplane-runtime's publisher: it would create an empty Secret first, and
// merge keys. The provider publishes Spec.WriteConnectionSecretToRef itself.
func (t *OperatorToken) GetWriteConnectionSecretToReference() *xpv2.LocalSecretReference {
	return nil
}

// SetWriteConnectionSecretToReference names the published Secret.
func (t *OperatorToken) SetWriteConnectionSecretToReference(r *xpv2.LocalSecretReference) {
	t.Spec.WriteConnectionSecretToRef = nil
	if r != nil {
		t.Spec.WriteConnectionSecretToRef = &SecretReference{Name: ObjectName(r.Name)}
	}
}

// GetLastHandledReconcileAt returns the last reconcile request that was handled.
func (t *OperatorToken) GetLastHandledReconcileAt() string {
	return t.Status.GetLastHandledReconcileAt()
}

// SetLastHandledReconcileAt notes that a reconcile request was handled.
func (t *OperatorToken) SetLastHandledReconcileAt(request string) {
	t.Status.SetLastHandledReconcileAt(request)
}

// GetItems returns the list's items as managed resources.
func (l *OperatorTokenList) GetItems() []resource.Managed {
	items := make([]resource.Managed, len(l.Items))
	for i := range l.Items {
		items[i] = &l.Items[i]
	}
	return items
}

// Allow reports whether the policies allow an action.
func (p ManagementPolicies) Allow(action xpv2.ManagementAction) bool {
	for _, a := range p {
		if a == action || a == xpv2.ManagementActionAll {
			return true
		}
	}
	return false
}
