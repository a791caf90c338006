package simulation

import (
	"cmp"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// This file says where the configs lead, going by what the user has written.

const (
	sharedConfigName = "shared"
	ownConfigName    = "config"
	passwordKey      = "POSTGRES_PASSWORD"
)

// ownDatabase is the Secret of the team's own configs. The ClusterProviderConfig has one of sharedDatabases.
var (
	ownDatabase     = types.NamespacedName{Namespace: namespace, Name: "database"}
	sharedDatabases = []types.NamespacedName{{Namespace: "platform", Name: "database"}, {Namespace: "platform", Name: "new-login"}}
)

// An anyConfig is a config of either kind.
type anyConfig struct {
	client.Object

	secret     types.NamespacedName
	overrides  v1alpha1.DatabaseOverrides
	url        string
	revokeKeys []string
	status     v1alpha1.ProviderConfigStatus
}

func (s *simulation) configs() []anyConfig {
	var configs []anyConfig
	for _, c := range all[*v1alpha1.ProviderConfig](s.api) {
		configs = append(configs, anyConfig{c, ownDatabase, c.Spec.Database.DatabaseOverrides, string(c.Spec.URL), ptr.Deref(c.Spec.RevokeKeys, nil), c.Status})
	}
	if c := sharedConfig(s.api); c != nil {
		secret := types.NamespacedName{Namespace: string(c.Spec.Database.SecretRef.Namespace), Name: string(c.Spec.Database.SecretRef.Name)}
		configs = append(configs, anyConfig{c, secret, c.Spec.Database.DatabaseOverrides, string(c.Spec.URL), ptr.Deref(c.Spec.RevokeKeys, nil), c.Status})
	}
	return configs
}

// hasRetired reports whether a server does not answer, and the config says that it never will.
func (c anyConfig) hasRetired(db *server) bool {
	return !db.canBeRead() && slices.Contains(ptr.Deref(c.overrides.RetiredAddresses, nil), db.host+":5432/coder")
}

// isInCache reports whether the provider has seen the last edit of a config.
func (s *simulation) isInCache(c anyConfig) bool {
	cached := s.provider.cache.objects[keyOf(c.Object)]
	return cached != nil && cached.GetGeneration() == c.GetGeneration()
}

// configOf returns the config that a resource names, or nil.
func (s *simulation) configOf(r *resource) *anyConfig { return s.configNamed(r.Spec.ProviderConfigRef) }

func (s *simulation) configNamed(ref v1alpha1.ConfigReference) *anyConfig {
	for _, c := range s.configs() {
		if kindOf(c.Object) == ref.Kind && c.GetName() == string(ref.Name) {
			return &c
		}
	}
	return nil
}

// leadsTo returns the server that a config names, and the password that it has.
func (s *simulation) leadsTo(c anyConfig) (*server, string) {
	u, err := url.Parse(string(named[*corev1.Secret](s.api, c.secret.Namespace, c.secret.Name).Data["url"]))
	s.must(err)
	password, _ := u.User.Password()
	db := s.servers[cmp.Or(c.overrides.Host, u.Host)]
	if shared, ok := c.Object.(*v1alpha1.ClusterProviderConfig); ok && shared.Spec.Database.AWSIAM != nil {
		// A login through IAM works whatever the password is.
		return db, db.password
	}
	return db, password
}

// reachedBy returns the server that a config can read, or nil.
func (s *simulation) reachedBy(c anyConfig) *server {
	if db, password := s.leadsTo(c); db.canBeRead() && db.accepts(password) {
		return db
	}
	return nil
}

// serverOf returns the server that a resource's config names, or nil if there is no such config.
func (s *simulation) serverOf(r *resource) *server {
	c := s.configOf(r)
	if c == nil {
		return nil
	}
	db, _ := s.leadsTo(*c)
	return db
}

// planeConfig is what the ControlPlane's config is, or is to be.
func (s *simulation) planeConfig() anyConfig {
	if configs := s.configs(); s.usesGrant && sharedConfig(s.api) != nil {
		return configs[len(configs)-1]
	}
	return anyConfig{secret: ownDatabase}
}

func (s *simulation) planeServer() *server {
	db, _ := s.leadsTo(s.planeConfig())
	return db
}

// grantorsLogin is the database role of the ClusterProviderConfig. It shows under which config a token is minted.
const grantorsLogin = "platform"

func loginOf(ofNamespace string) string {
	if ofNamespace == namespace {
		return "coder"
	}
	return grantorsLogin
}

// writeDatabaseSecret points a Secret at a server, with the password that works there now.
func (s *simulation) writeDatabaseSecret(name types.NamespacedName, host string) {
	s.note("  Secret %s leads to %s", name, host)
	s.writeSecret(name, map[string][]byte{
		"url": []byte("postgres://" + loginOf(name.Namespace) + ":" + s.servers[host].password + "@" + host + "/coder"), passwordKey: []byte(s.servers[host].password),
	})
}

func (s *simulation) writeSecret(name types.NamespacedName, data map[string][]byte) {
	if secret := named[*corev1.Secret](s.api, name.Namespace, name.Name); secret != nil {
		update(s, secret, func(secret *corev1.Secret) { secret.Data = data })
		return
	}
	s.must(s.api.Create(s.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}, Data: data}))
}

// canRemember reports whether the provider may write its records and its ledger.
func (s *simulation) canRemember() bool { return !s.policy.freezesMemory }

// isUnhindered reports whether nothing has kept the provider from any server that it knows.
func (s *simulation) isUnhindered() bool {
	isHindered := func(host string) bool { db := s.servers[host]; return !db.takesWrites() || !db.accepts(firstPassword) }
	return s.policy.admit == nil && !slices.ContainsFunc(hosts, isHindered)
}
