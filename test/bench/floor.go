package main

import (
	"errors"
	"os"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The floor is a plain client that creates the object, inserts the row, creates
// the two Secrets and writes status once. Its object is of a kind with the same
// schema and rules that no controller watches.

const floorGroup = "floor.example.org"

func (b *bench) installFloor() {
	crd, err := os.ReadFile(harness.Path("package/provider/crds/coder.m.crossplane.io_operatortokens.yaml"))
	b.must(err)
	w := harness.New(b)
	b.must(w.Apply(strings.ReplaceAll(string(crd), v1alpha1.GroupVersion.Group, floorGroup)))
	_, err = w.Run("", "kubectl", "wait", "--for=condition=Established", "crd/operatortokens."+floorGroup)
	b.must(err)
}

var floorClient = sync.OnceValues(func() (client.Client, error) {
	scheme, version := kruntime.NewScheme(), schema.GroupVersion{Group: floorGroup, Version: v1alpha1.GroupVersion.Version}
	scheme.AddKnownTypes(version, &v1alpha1.OperatorToken{})
	metav1.AddToGroupVersion(scheme, version)
	return client.New(harness.RESTConfig(), client.Options{Scheme: scheme})
})

// floor returns what the plain client does for one token, in a namespace and a database of its own.
func (b *bench) floor() func(i int) error {
	// The provider makes one token, which gives the floor a user and a status to copy.
	f := b.newFleet(asSuperuser)
	f.burst(1)
	model := harness.Get[v1alpha1.OperatorToken](f.World, tokenName(0))
	f.Delete(model)
	objects, err := floorClient()
	b.must(err)

	return func(i int) error {
		ctx, key := f.Context(), coder.GenerateKey()
		t := &v1alpha1.OperatorToken{ObjectMeta: f.Meta("floor-" + tokenName(i)), Spec: *model.Spec.DeepCopy()}
		if err := objects.Create(ctx, t); err != nil {
			return err
		}
		_, err := f.db.Pool().Exec(ctx, `
			INSERT INTO api_keys (id, hashed_secret, user_id, token_name, login_type, last_used, created_at, updated_at, expires_at, scopes, allow_list)
			VALUES ($1, decode($2, 'hex'), $3, $4, 'token', now(), now(), now(), now() + interval '7 days', '{coder:all}', '{*:*}')`,
			key.ID(), key.Hash(), model.Status.AtProvider.UserID, t.Name)
		for _, name := range []string{t.Name + "-own", t.Name} {
			err = errors.Join(err, harness.Kube().Create(ctx, &corev1.Secret{ObjectMeta: f.Meta(name), Data: map[string][]byte{v1alpha1.KeyToken: key.Reveal()}}))
		}
		t.Status = *model.Status.DeepCopy()
		return errors.Join(err, objects.Status().Update(ctx, t))
	}
}
