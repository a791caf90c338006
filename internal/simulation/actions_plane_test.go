package simulation

import (
	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

var planeActions = []userAction{
	{"disable or enable the ControlPlane", 2, editPlane(func(s *simulation, spec *controlplane.ControlPlaneSpec) {
		spec.OperatorAccess.Disabled = !spec.OperatorAccess.Disabled && s.rand.IntN(2) == 0
		s.note("  disabled: %t", spec.OperatorAccess.Disabled)
		for _, r := range s.composedResources() {
			r.isUnwanted = r.isUnwanted || spec.OperatorAccess.Disabled
		}
		s.endProtectionOfPod()
	})},
	{"set or remove the ControlPlane's URLs", 2, editPlane(func(s *simulation, spec *controlplane.ControlPlaneSpec) {
		if spec.URL != "" && !s.mostly() || s.usesGrant {
			spec.ServerURLs, spec.VerifyCASecretRef = v1alpha1.ServerURLs{}, nil
			return
		}
		url := v1alpha1.URL(coderURL(s.planeServer().host))
		spec.ServerURLs = v1alpha1.ServerURLs{URL: url, VerifyURL: pickOne(s, []v1alpha1.URL{"", url})}
		spec.VerifyCASecretRef = &v1alpha1.SecretKeyReference{SecretReference: s.certificateSecret(namespace)}
	})},
	{"move the ControlPlane and its URLs to another Coder", 2, editPlane(func(s *simulation, spec *controlplane.ControlPlaneSpec) {
		if s.usesGrant {
			return
		}
		host := pickOne(s, hosts)
		s.writeDatabaseSecret(ownDatabase, host)
		s.breakPromises(func(p *promise) bool { return p.takesRoles })
		spec.URL = v1alpha1.URL(coderURL(host))
		if spec.VerifyURL != "" {
			spec.VerifyURL = spec.URL
		}
	})},
	{"delete the ControlPlane, or create it again", 2, func(s *simulation) bool {
		if s.plane() == nil {
			s.createPlane()
		} else {
			s.deletePlane()
		}
		return true
	}},
	{"replace the manifest, which loses Crossplane's references", 1, func(s *simulation) bool {
		s.crossplane.refs = nil
		s.crossplane.wakeAfter(0)
		return true
	}},
	{"pause or resume Crossplane", 1, func(s *simulation) bool {
		s.crossplane.paused = !s.crossplane.paused && s.rand.IntN(2) == 0
		return true
	}},
	{"break one of Crossplane's watches", 3, (*simulation).breakWatch},
}

// plane returns the ControlPlane, or nil.
func (s *simulation) plane() *controlplane.ControlPlane {
	return named[*controlplane.ControlPlane](s.api, namespace, planeName)
}

func editPlane(edit func(*simulation, *controlplane.ControlPlaneSpec)) func(*simulation) bool {
	return func(s *simulation) bool {
		cp := s.plane()
		if cp != nil {
			update(s, cp, func(cp *controlplane.ControlPlane) { edit(s, &cp.Spec) })
		}
		return cp != nil
	}
}

func (s *simulation) createPlane() {
	cp := &controlplane.ControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: planeName}}
	if s.usesGrant {
		cp.Spec.ProviderConfigRef = new(sharedConfigRef)
	} else {
		cp.Spec.Database.SecretRef.Name = v1alpha1.ObjectName(ownDatabase.Name)
	}
	cp.Spec.OperatorAccess.ManagementPolicies = allPolicies
	cp.Spec.OperatorAccess.Token = tokenSettings()
	s.crossplane.refs = nil
	s.must(s.api.Create(s.t.Context(), cp))
}

func (s *simulation) deletePlane() {
	for _, r := range s.composedResources() {
		s.noteDeletion(r)
	}
	s.endProtectionOfPod()
	if cp := s.plane(); cp != nil && !meta.WasDeleted(cp) {
		s.must(s.api.Delete(s.t.Context(), cp))
	}
}

// composedResources returns the ControlPlane's OperatorTokens.
func (s *simulation) composedResources() []*resource {
	var composed []*resource
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		if !isLone(t) {
			composed = append(composed, s.resources[t.UID])
		}
	}
	return composed
}
