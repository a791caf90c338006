package simulation

import (
	"cmp"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

var (
	operator = v1alpha1.User{Name: "operator", Roles: []string{"owner"}}
	ciUser   = v1alpha1.User{Name: "ci", Roles: []string{"auditor"}}
	botUser  = v1alpha1.User{
		Name: "bot", Type: v1alpha1.UserTypeRegular, Roles: []string{},
		Organizations: []v1alpha1.Membership{{Name: v1alpha1.DefaultOrganization, Roles: []string{"organization-admin"}}},
	}
	users    = []v1alpha1.User{operator, ciUser, botUser}
	roleSets = [][]string{{}, {"auditor"}, {"owner"}}

	allPolicies   = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
	withoutDelete = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate}

	ownConfigRef    = v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: ownConfigName}
	sharedConfigRef = v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: sharedConfigName}

	// loneNames are those of the OperatorTokens that the user writes.
	loneNames = []types.NamespacedName{{Namespace: namespace, Name: "lone"}, {Namespace: otherNamespace, Name: "guest"}}
)

func tokenSettings() v1alpha1.TokenSettings {
	return v1alpha1.TokenSettings{User: operator, Scopes: []string{"coder:all"}, Duration: v1alpha1.NewDuration(tokenLifetime), Overlap: v1alpha1.NewDuration(overlap)}
}

func newLoneToken(name types.NamespacedName, config v1alpha1.ConfigReference, user v1alpha1.User) *v1alpha1.OperatorToken {
	t := &v1alpha1.OperatorToken{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	t.Spec = v1alpha1.OperatorTokenSpec{
		ProviderConfigRef:          config,
		WriteConnectionSecretToRef: &v1alpha1.SecretReference{Name: v1alpha1.ObjectName(name.Name)},
		ManagementPolicies:         allPolicies,
		ForProvider:                v1alpha1.OperatorTokenParameters{TokenSettings: tokenSettings()},
	}
	t.Spec.ForProvider.User = user
	return t
}

func isLone(t *v1alpha1.OperatorToken) bool { return t.Labels[v1alpha1.LabelControlPlane] == "" }

// isWrittenByUser matches the two kinds that have token settings.
func isWrittenByUser(o client.Object) bool {
	t, isToken := o.(*v1alpha1.OperatorToken)
	return isToken && isLone(t) || kindOf(o) == controlplane.ControlPlaneKind
}

// A tokenSpec points to the fields that a ControlPlane and an OperatorToken have in common.
type tokenSpec struct {
	*v1alpha1.TokenSettings

	policies  *v1alpha1.ManagementPolicies
	template  *v1alpha1.SecretTemplate
	usesGrant bool
	// resources are the OperatorTokens that the fields are for.
	resources []*resource
}

// editSpec returns an action that edits the ControlPlane or one of the lone OperatorTokens.
func editSpec(edit func(*simulation, tokenSpec)) func(*simulation) bool {
	return func(s *simulation) bool {
		return withOne(s, isWrittenByUser, func(o client.Object) {
			update(s, o, func(o client.Object) {
				switch o := o.(type) {
				case *v1alpha1.OperatorToken:
					edit(s, tokenSpec{&o.Spec.ForProvider.TokenSettings, &o.Spec.ManagementPolicies, &o.Spec.SecretTemplate, o.Spec.ProviderConfigRef == sharedConfigRef, []*resource{s.resources[o.UID]}})
				case *controlplane.ControlPlane:
					access := &o.Spec.OperatorAccess
					edit(s, tokenSpec{&access.Token, &access.ManagementPolicies, &access.SecretTemplate, s.usesGrant, s.composedResources()})
				}
			})
		})
	}
}

// takeBackDeletion notes that an edit may come before the provider has seen a deletion.
func (s *simulation) takeBackDeletion(resources ...*resource) {
	for _, r := range resources {
		s.breakPromises(func(p *promise) bool { return p.by == r && !p.takesRoles })
	}
}

func setPolicies(policies ...v1alpha1.ManagementPolicies) func(*simulation) bool {
	return editSpec(func(s *simulation, spec tokenSpec) {
		*spec.policies = pickOne(s, policies)
		s.note("  %v", *spec.policies)
		s.takeBackDeletion(spec.resources...)
	})
}

func setRevokeAt(s *simulation, spec tokenSpec) {
	for _, r := range spec.resources {
		s.promiseRevokeAt(r)
	}
	spec.RevokeAt = v1alpha1.NewTime(time.Now())
}

func chooseUser(s *simulation, spec tokenSpec) {
	spec.User = pickOne(s, users)
	s.note("  %+v", spec.User)
}

var settingsActions = []userAction{
	{"set rotateAt", 2, editSpec(func(s *simulation, spec tokenSpec) {
		if spec.RotateAt = v1alpha1.NewTime(time.Now()); !s.mostly() {
			spec.RotateAt = "9999-12-31T23:59:59Z"
		}
	})},
	{"set revokeAt", 2, editSpec(setRevokeAt)},
	{"set revokeAt and choose another user, in one edit", 1, editSpec(func(s *simulation, spec tokenSpec) {
		setRevokeAt(s, spec)
		chooseUser(s, spec)
	})},
	{"remove revokeAt", 1, editSpec(func(_ *simulation, spec tokenSpec) { spec.RevokeAt = "" })},
	{"change the scopes", 1, editSpec(func(s *simulation, spec tokenSpec) {
		spec.Scopes, spec.AllowList = []string{pickOne(s, []string{"coder:all", "user:read"})}, pickOne(s, [][]string{nil, {"template:*"}})
	})},
	{"misspell a scope", 1, editSpec(func(_ *simulation, spec tokenSpec) { spec.Scopes = []string{misspeltScope} })},
	{"change the timings", 1, editSpec(func(s *simulation, spec tokenSpec) {
		spec.Duration = v1alpha1.NewDuration(pickOne(s, []time.Duration{tokenLifetime, 2 * tokenLifetime}))
		spec.RenewBefore = pickOne(s, []v1alpha1.Duration{"", v1alpha1.NewDuration(tokenLifetime / 2)})
		spec.Overlap = v1alpha1.NewDuration(pickOne(s, []time.Duration{overlap, overlap / 2}))
	})},
	{"edit the roles", 2, editSpec(func(s *simulation, spec tokenSpec) {
		spec.User.Name, spec.User.Roles = cmp.Or(spec.User.Name, v1alpha1.DefaultUser), pickOne(s, roleSets)
		s.note("  %+v", spec.User)
	})},
	{"give up the roles for other scopes, in one edit", 1, editSpec(func(_ *simulation, spec tokenSpec) {
		spec.User.Name, spec.User.Roles, spec.Scopes = cmp.Or(spec.User.Name, v1alpha1.DefaultUser), []string{}, []string{"user:update"}
	})},
	{"choose another user", 1, editSpec(chooseUser)},
	{"choose a person's name and other scopes, in one edit", 1, editSpec(func(_ *simulation, spec tokenSpec) {
		spec.User, spec.Scopes = v1alpha1.User{Name: "alice", Roles: []string{}}, []string{"user:create"}
	})},
	{"leave out the user, or all but its name", 3, editSpec(func(s *simulation, spec tokenSpec) {
		spec.User = v1alpha1.User{Name: spec.User.Name}
		if !spec.usesGrant || s.mostly() {
			spec.User.Name = ""
		}
		s.note("  %+v", spec.User)
	})},
	{"set otherKeys", 1, editSpec(func(s *simulation, spec tokenSpec) {
		spec.OtherKeys = pickOne(s, []v1alpha1.OtherKeysPolicy{"", v1alpha1.OtherKeysKeep, v1alpha1.OtherKeysRevoke})
		s.note("  %q", spec.OtherKeys)
		for _, r := range spec.resources {
			// Crossplane may pass it on together with the next edit.
			r.otherKeys[spec.OtherKeys] = true
		}
		s.takeBackDeletion(spec.resources...)
	})},
	{"set a secretTemplate", 1, editSpec(func(s *simulation, spec tokenSpec) {
		*spec.template = pickOne(s, []v1alpha1.SecretTemplate{{}, {
			Labels: map[string]v1alpha1.LabelValue{"team": "a"}, Annotations: map[string]v1alpha1.AnnotationValue{"note": "b"},
			Data: map[string]v1alpha1.DataTemplate{"header": "Bearer {{ .token }}"},
		}})
	})},
	{"allow every management action", 3, setPolicies(allPolicies, append(v1alpha1.ManagementPolicies{xpv2.ManagementActionDelete}, withoutDelete...))},
	{"leave out the policy Delete", 2, setPolicies(withoutDelete, append(v1alpha1.ManagementPolicies{xpv2.ManagementActionLateInitialize}, withoutDelete...))},
	{"only observe, or allow nothing", 1, setPolicies(v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve}, v1alpha1.ManagementPolicies{})},
}

var resourceActions = []userAction{
	{"create an OperatorToken", 5, (*simulation).createLoneToken},
	{"delete an OperatorToken", 2, func(s *simulation) bool { return withOne(s, isLive, s.deleteToken) }},
	{"delete an OperatorToken, and keep its Secrets", 1, func(s *simulation) bool {
		return withOne(s, isLive, func(t *v1alpha1.OperatorToken) {
			s.orphanDependentsOf(t)
			s.deleteToken(t)
		})
	}},
	{"remove an OperatorToken by force", 1, func(s *simulation) bool {
		return withOne(s, anyOne, func(t *v1alpha1.OperatorToken) {
			if s.mostly() {
				s.orphanDependentsOf(t)
			}
			s.removeByForce(t)
		})
	}},
	{"pause or resume an OperatorToken", 1, func(s *simulation) bool {
		return withOne(s, isLone, func(t *v1alpha1.OperatorToken) {
			s.takeBackDeletion(s.resources[t.UID])
			update(s, t, func(t *v1alpha1.OperatorToken) { setPaused(t, !meta.IsPaused(t)) })
		})
	}},
	{"switch an OperatorToken's config", 1, func(s *simulation) bool {
		return withOne(s, func(t *v1alpha1.OperatorToken) bool { return isLone(t) && t.Namespace == namespace }, func(t *v1alpha1.OperatorToken) {
			s.breakPromises(func(p *promise) bool { return p.by.UID == t.UID && p.takesRoles })
			update(s, t, func(t *v1alpha1.OperatorToken) {
				t.Spec.ProviderConfigRef = map[bool]v1alpha1.ConfigReference{true: ownConfigRef, false: sharedConfigRef}[t.Spec.ProviderConfigRef == sharedConfigRef]
				s.note("  to %s", t.Spec.ProviderConfigRef.Name)
				if user := &t.Spec.ForProvider.User; user.Roles == nil {
					// Admission lets only a grant supply the roles of a named user.
					user.Name = ""
				}
			})
		})
	}},
	{"sync an old manifest, which sets the external name back", 1, func(s *simulation) bool {
		return withOne(s, isLive, func(t *v1alpha1.OperatorToken) {
			names := []string{""}
			for _, k := range s.keysWhere(func(k *key) bool { return k.isOf(s.resources[t.UID]) && k.wasHandedOut }) {
				names = append(names, k.id)
			}
			update(s, t, func(t *v1alpha1.OperatorToken) { meta.SetExternalName(t, pickOne(s, names)) })
		})
	}},
	{"create or delete a TokenPublication", 1, func(s *simulation) bool {
		if p := named[*v1alpha1.TokenPublication](s.api, namespace, "extra"); p != nil {
			s.must(s.api.Delete(s.t.Context(), p))
			return true
		}
		s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenPublication{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "extra"},
			Spec: v1alpha1.TokenPublicationSpec{
				TokenRef: v1alpha1.TokenReference{Name: "lone"}, SecretName: "extra", SecretTemplate: v1alpha1.SecretTemplate{Labels: map[string]v1alpha1.LabelValue{"for": "ci"}},
			},
		}))
		return true
	}},
}

func setPaused(o client.Object, paused bool) {
	meta.RemoveAnnotations(o, meta.AnnotationKeyReconciliationPaused)
	if paused {
		meta.AddAnnotations(o, map[string]string{meta.AnnotationKeyReconciliationPaused: "true"})
	}
}

// createLoneToken applies the last manifest of some name again, or writes a new one.
func (s *simulation) createLoneToken() bool {
	name := pickOne(s, loneNames)
	if named[*v1alpha1.OperatorToken](s.api, name.Namespace, name.Name) != nil {
		return false
	}
	t := newLoneToken(name, sharedConfigRef, pickOne(s, users))
	if name.Namespace == namespace && s.mostly() {
		t.Spec.ProviderConfigRef = ownConfigRef
	}
	if !s.mostly() {
		t.Spec.ForProvider.User = v1alpha1.User{}
	}
	if !s.mostly() {
		t.Spec.WriteConnectionSecretToRef = nil
		t.Spec.ForProvider.DeploymentID = s.servers[hosts[0]].deploymentID
	}
	if last := s.lastResourceNamed(name); last != nil && s.mostly() {
		t.Spec = *last.Spec.DeepCopy()
		t.Spec.ManagementPolicies = allPolicies
	}
	s.note("  %s under %s, for %+v", name, t.Spec.ProviderConfigRef.Name, t.Spec.ForProvider.User)
	s.must(s.api.Create(s.t.Context(), t))
	return true
}

func (s *simulation) lastResourceNamed(name types.NamespacedName) (last *resource) {
	for _, r := range s.resources {
		if r.cluster == s && client.ObjectKeyFromObject(r) == name && (last == nil || r.UID > last.UID) {
			last = r
		}
	}
	return last
}

func (s *simulation) deleteToken(t *v1alpha1.OperatorToken) {
	s.promiseDeletion(s.resources[t.UID])
	s.noteDeletion(t)
	s.must(s.api.Delete(s.t.Context(), t))
}

// removeByForce removes the finalizers of a resource, and deletes it.
func (s *simulation) removeByForce(t *v1alpha1.OperatorToken) {
	r := s.resources[t.UID]
	s.takeBackDeletion(r)
	if r.end == "" {
		r.end, r.endedAt = vanished, time.Now()
	}
	update(s, t, func(t *v1alpha1.OperatorToken) { t.Finalizers = nil })
	s.must(client.IgnoreNotFound(s.api.Delete(s.t.Context(), t)))
}

// orphanDependentsOf does what a deletion with --cascade=orphan does first.
func (s *simulation) orphanDependentsOf(owner client.Object) {
	for _, secret := range all[*corev1.Secret](s.api) {
		if metav1.IsControlledBy(secret, owner) {
			update(s, secret, func(secret *corev1.Secret) { secret.OwnerReferences = nil })
		}
	}
}
