package simulation

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"slices"
	"time"

	upjet "github.com/crossplane/upjet/v2/apis/configuration/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

var configActions = []userAction{
	{"move to another database", 4, func(s *simulation) bool {
		s.writeDatabaseSecret(s.someDatabaseSecret(), pickOne(s, append([]string{hosts[0]}, hosts...)))
		s.breakPromises(func(p *promise) bool { return p.takesRoles })
		return true
	}},
	{"copy the first database, and move to the copy", 2, func(s *simulation) bool {
		s.restore(s.servers[copyHost], s.servers[hosts[0]].content)
		s.writeDatabaseSecret(s.someDatabaseSecret(), copyHost)
		s.breakPromises(func(p *promise) bool { return p.takesRoles })
		return true
	}},
	{"set a config's url to the Coder of its database", 2, editConfig(func(s *simulation, c configSpec) {
		for _, config := range s.configs() {
			if db, _ := s.leadsTo(config); config.GetUID() == c.config.GetUID() {
				c.URL = v1alpha1.URL(coderURL(db.host))
			}
		}
	})},
	{"set a config's url to any Coder", 2, editConfig(func(s *simulation, c configSpec) {
		c.URL = v1alpha1.URL(coderURL(pickOne(s, hosts)))
		s.note("  %s", c.URL)
	})},
	{"change a database's login", 1, (*simulation).changeLogin},
	{"set every connection option, or none", 1, editConfig((*simulation).toggleOptions)},
	{"retire an address", 1, editConfig(func(s *simulation, c configSpec) {
		c.RetiredAddresses = &v1alpha1.Addresses{pickOne(s, hosts) + ":5432/coder"}
		s.note("  %v", *c.RetiredAddresses)
	})},
	{"set revokeKeys", 2, editConfig(func(s *simulation, c configSpec) {
		k := pickOne(s, s.keysWhere(func(k *key) bool { return k.expiresAt.After(time.Now()) }))
		s.note("  %s", k.id)
		k.excuseBy("it was in revokeKeys")
		c.RevokeKeys = &v1alpha1.KeyIDs{k.id}
	})},
	{"delete a config, or create it again", 2, (*simulation).deleteOrCreateConfig},

	{"grant what is asked for", 4, editGrants(func(s *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		return append(grants, s.grantsAskedFor()...)
	})},
	{"grant only what is asked for", 2, editGrants(func(s *simulation, _ []v1alpha1.Grant) []v1alpha1.Grant { return s.grantsAskedFor() })},
	{"grant any user, for a limited time", 2, editGrants(func(s *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		return append(grants, v1alpha1.Grant{Namespaces: []string{pickOne(s, loneNames).Namespace}, AnyUser: new(true), MaxDuration: v1alpha1.NewDuration(tokenLifetime)})
	})},
	{"withdraw a namespace's grants", 2, editGrants(func(s *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		withdrawn := pickOne(s, loneNames).Namespace
		return slices.DeleteFunc(grants, func(g v1alpha1.Grant) bool { return slices.Contains(g.Namespaces, withdrawn) })
	})},
	{"grant a role that Coder does not have", 1, editGrants(func(_ *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		return append(grants, v1alpha1.Grant{Namespaces: []string{"elsewhere"}, User: &v1alpha1.User{Name: "typist", Roles: []string{misspeltRole}}})
	})},
	{"edit a grant's roles", 2, editGrants(func(s *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		if i := slices.IndexFunc(grants, func(g v1alpha1.Grant) bool { return g.User != nil && g.Namespaces[0] != "elsewhere" }); i >= 0 {
			grants[i].User.Roles = pickOne(s, roleSets)
		}
		return grants
	})},
}

func (s *simulation) createOwnConfig() {
	config := &v1alpha1.ProviderConfig{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: ownConfigName}}
	config.Spec.Database.SecretRef.Name = v1alpha1.ObjectName(ownDatabase.Name)
	s.must(s.api.Create(s.t.Context(), config))
}

func (s *simulation) createSharedConfig() {
	s.writeDatabaseSecret(sharedDatabases[0], hosts[0])
	config := &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: sharedConfigName}}
	useSecret(config, sharedDatabases[0])
	config.Spec.Grants = s.grantsAskedFor()
	// Those grants may name a user that was to be offboarded.
	s.breakPromises(func(p *promise) bool { return p.takesRoles })
	s.must(s.api.Create(s.t.Context(), config))
}

func useSecret(config *v1alpha1.ClusterProviderConfig, secret types.NamespacedName) {
	config.Spec.Database.SecretRef.Namespace, config.Spec.Database.SecretRef.Name = v1alpha1.NamespaceName(secret.Namespace), v1alpha1.ObjectName(secret.Name)
}

func (s *simulation) deleteOrCreateConfig() bool {
	s.breakPromises(func(p *promise) bool { return p.takesRoles })
	switch own := named[*v1alpha1.ProviderConfig](s.api, namespace, ownConfigName); {
	case sharedConfig(s.api) == nil:
		s.createSharedConfig()
	case own == nil:
		s.createOwnConfig()
	default:
		config := pickOne(s, []client.Object{own, sharedConfig(s.api)})
		s.note("  deleting %s", config.GetName())
		s.must(s.api.Delete(s.t.Context(), config))
	}
	return true
}

// someDatabaseSecret returns the Secret of the team's configs, or that of the ClusterProviderConfig.
func (s *simulation) someDatabaseSecret() types.NamespacedName {
	return pickOne(s, append(s.configs(), anyConfig{secret: ownDatabase})).secret
}

// changeLogin updates most of the Secrets that lead to the database. The ClusterProviderConfig gets a new one.
func (s *simulation) changeLogin() bool {
	db := s.someServer()
	db.password = "changed-" + time.Now().Format("150405.000")
	if there, _ := s.leadsTo(anyConfig{secret: ownDatabase}); there == db && s.mostly() {
		s.writeDatabaseSecret(ownDatabase, db.host)
	}
	for _, c := range s.configs() {
		shared, isShared := c.Object.(*v1alpha1.ClusterProviderConfig)
		if there, _ := s.leadsTo(c); isShared && there == db && s.mostly() {
			next := sharedDatabases[1-slices.Index(sharedDatabases, c.secret)]
			s.writeDatabaseSecret(next, db.host)
			update(s, shared, func(shared *v1alpha1.ClusterProviderConfig) { useSecret(shared, next) })
		}
	}
	return true
}

// A configSpec points to the fields that both kinds of config have.
type configSpec struct {
	*v1alpha1.DatabaseOverrides
	*v1alpha1.ConfigOptions

	config client.Object
}

func editConfig(edit func(*simulation, configSpec)) func(*simulation) bool {
	isUsersConfig := func(o client.Object) bool { return o.GetName() == ownConfigName || o.GetName() == sharedConfigName }
	return func(s *simulation) bool {
		return withOne(s, isUsersConfig, func(o client.Object) {
			update(s, o, func(o client.Object) {
				switch o := o.(type) {
				case *v1alpha1.ProviderConfig:
					edit(s, configSpec{&o.Spec.Database.DatabaseOverrides, &o.Spec.ConfigOptions, o})
				case *v1alpha1.ClusterProviderConfig:
					edit(s, configSpec{&o.Spec.Database.DatabaseOverrides, &o.Spec.ConfigOptions, o})
				}
			})
		})
	}
}

// toggleOptions names the first database in the config itself, with certificates, or goes back to its Secret alone.
func (s *simulation) toggleOptions(c configSpec) {
	s.breakPromises(func(p *promise) bool { return p.takesRoles })
	if shared, ok := c.config.(*v1alpha1.ClusterProviderConfig); ok {
		shared.Spec.Database.AWSIAM = nil
	}
	if c.Host != "" {
		*c.DatabaseOverrides, c.ReconciliationPolicy = v1alpha1.DatabaseOverrides{}, nil
		return
	}
	*c.DatabaseOverrides = v1alpha1.DatabaseOverrides{Host: hosts[0], Port: 5432, User: loginOf(c.config.GetNamespace()), Name: "coder", SSLMode: "verify-ca", PasswordKey: passwordKey}
	c.ReconciliationPolicy = &upjet.ReconciliationPolicy{ExponentialFailureRateLimiter: &upjet.ExponentialFailureRateLimiter{
		BaseDelay: &metav1.Duration{Duration: 2 * time.Second}, MaxDelay: &metav1.Duration{Duration: 20 * time.Second},
	}}
	switch config := c.config.(type) {
	case *v1alpha1.ProviderConfig:
		secret := s.certificateSecret(namespace)
		config.Spec.Database.SecretRef.Key, config.Spec.Database.ClientCertSecretRef = "url", &secret
		config.Spec.Database.CASecretRef = &v1alpha1.SecretKeyReference{SecretReference: secret}
	case *v1alpha1.ClusterProviderConfig:
		in := config.Spec.Database.SecretRef.Namespace
		authority := v1alpha1.SecretKeyReference{SecretReference: s.certificateSecret(string(in))}
		config.Spec.Database.ClientCertSecretRef = &v1alpha1.ClusterSecretReference{SecretReference: authority.SecretReference, Namespace: in}
		config.Spec.Database.CASecretRef = &v1alpha1.ClusterSecretKeyReference{SecretKeyReference: authority, Namespace: in}
		config.Spec.VerifyCASecretRef = &v1alpha1.VerifyCAReference{SecretKeyReference: authority, Namespace: in}
		if s.rand.IntN(2) == 0 {
			config.Spec.Database.AWSIAM, c.PasswordKey, c.SSLMode = &v1alpha1.AWSIAM{Region: "eu-west-1"}, "", ""
		}
	}
}

// certificateSecret writes a Secret that can be both an authority and a client certificate.
func (s *simulation) certificateSecret(in string) v1alpha1.SecretReference {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: never}
	certificate, signErr := x509.CreateCertificate(nil, template, template, private.Public(), private)
	encoded, encodeErr := x509.MarshalPKCS8PrivateKey(private)
	s.must(errors.Join(signErr, encodeErr))
	certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	s.writeSecret(types.NamespacedName{Namespace: in, Name: "tls"},
		map[string][]byte{"ca.crt": certificate, "tls.crt": certificate, "tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})})
	return v1alpha1.SecretReference{Name: "tls"}
}

func editGrants(edit func(*simulation, []v1alpha1.Grant) []v1alpha1.Grant) func(*simulation) bool {
	return func(s *simulation) bool {
		return withOne(s, anyOne, func(config *v1alpha1.ClusterProviderConfig) {
			update(s, config, func(config *v1alpha1.ClusterProviderConfig) {
				config.Spec.Grants = edit(s, config.Spec.Grants)
				for _, g := range config.Spec.Grants {
					s.note("  %v: %+v", g.Namespaces, g.User)
				}
				s.promiseOffboarding(config)
			})
		})
	}
}

// grantsAskedFor returns a grant for each manifest that names the ClusterProviderConfig.
func (s *simulation) grantsAskedFor() []v1alpha1.Grant {
	var asked []v1alpha1.Grant
	for _, o := range all[client.Object](s.api) {
		switch o := o.(type) {
		case *v1alpha1.OperatorToken:
			if isLone(o) && o.Spec.ProviderConfigRef == sharedConfigRef {
				asked = append(asked, v1alpha1.Grant{Namespaces: []string{o.Namespace}, User: s.userToGrant(o.Namespace, o.Spec.ForProvider.User)})
			}
		case *v1alpha1.TokenExchange:
			if o.Spec.ProviderConfigRef == sharedConfigRef {
				asked = append(asked, v1alpha1.Grant{Namespaces: []string{o.Namespace}, User: s.userToGrant(o.Namespace, o.Spec.User), Exchange: true})
			}
		case *controlplane.ControlPlane:
			if s.usesGrant {
				asked = append(asked, v1alpha1.Grant{Namespaces: []string{o.Namespace}, User: s.userToGrant(o.Namespace, o.Spec.OperatorAccess.Token.User)})
			}
		}
	}
	return asked
}

// userToGrant returns the user that a spec writes out. For any other, it keeps to the namespace's first grant that fits.
func (s *simulation) userToGrant(namespace string, asked v1alpha1.User) *v1alpha1.User {
	if asked.Roles != nil {
		return asked.DeepCopy()
	}
	if supplied := usersSupplied(sharedConfig(s.api), namespace, asked.Name); len(supplied) > 0 {
		return supplied[0].DeepCopy()
	}
	users := append(slices.Clone(users), jobUser)
	return users[max(0, slices.IndexFunc(users, func(u v1alpha1.User) bool { return u.Name == asked.Name }))].DeepCopy()
}
