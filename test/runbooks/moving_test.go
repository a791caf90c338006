package runbooks

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

const pointSecret = "4. Point each Secret at the new database"

// A move has two namespaces that use one database, each through a Secret of its own.
type move struct {
	*runbook.Reader

	// platform has a ControlPlane.
	platform *harness.World
	plane    *controlplane.ControlPlane
	// team has an OperatorToken under a ProviderConfig, and a ControlPlane under a ClusterProviderConfig.
	team      *harness.World
	teamToken *v1alpha1.OperatorToken
	teamPlane *controlplane.ControlPlane
}

func movingTheDatabase(w *harness.World, r *runbook.Reader) {
	first, dumped, another := w.Database(), w.EmptyDatabase(), w.Database()
	m := &move{Reader: r, platform: w, team: harness.New(w.TB)}
	w.PointAt(first.URL)
	m.plane = w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.OperatorAccess.Token.Overlap = shortOverlap })
	m.team.PutSecret(harness.DatabaseSecret, map[string]string{"uri": first.URL, "note": "kept"})
	m.team.Config()
	m.teamToken = m.team.Token("ci", withShortOverlap)
	config := m.team.ClusterConfig(harness.AnyUser(m.team.Namespace))
	m.teamPlane = m.team.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.Database = v1alpha1.Database{}
		cp.Spec.ProviderConfigRef = &v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: v1alpha1.ObjectName(config.Name)}
	})

	m.byDump(first, dumped)
	m.toANewDeployment(dumped, another)
}

func (m *move) aimAt(w *harness.World, key string, db *harness.Database) {
	m.Set("NAMESPACE", w.Namespace)
	m.Set("SECRET", harness.DatabaseSecret)
	m.Set("SECRET_KEY", key)
	m.Set("SECRET_URL", db.URL)
}

func (m *move) byDump(from, to *harness.Database) {
	w, team := m.platform, m.team
	planeToken, teamToken, teamPlaneToken := w.AwaitPlane(m.plane, from, ""), team.AwaitToken(m.teamToken, ""), team.AwaitPlane(m.teamPlane, from, "")
	// Creating the database is the runbook's job.
	to.Drop()
	m.Set("DATABASE_URL", from.URL)
	m.Set("NEW_SERVER_URL", harness.URLOf("postgres"))
	m.Set("NEW_DATABASE_NAME", to.Name)
	m.Set("NEW_DATABASE_URL", to.URL)

	found := m.Paste("1. Find everything that uses the database", "ClusterProviderConfig", harness.ID(planeToken), harness.ID(teamToken), harness.ID(teamPlaneToken))
	w.Must(lacks(found, w.A().DeploymentID))

	m.PasteAndFail("By dump", "does not exist")
	settings := harness.Value[int](from, `SELECT count(*) FROM pg_db_role_setting s JOIN pg_database d ON d.oid = s.setdatabase WHERE d.datname = $1`, from.Name)
	w.Must(harness.Equal("settings of the old database after a failed step", settings, 0))

	m.Paste("2. Create the new database")
	m.aimAt(w, "url", to)
	m.PasteAndFail(pointSecret, "site_configs")
	w.Must(harness.Equal("the URL after a failed step", string(harness.Get[corev1.Secret](w, harness.DatabaseSecret).Data["url"]), from.URL))

	m.Paste("By dump")
	to.Migrated()
	m.Paste(pointSecret)
	// This is how step 5 notices a Secret that was forgotten.
	team.AwaitReason(m.teamToken, v1alpha1.TypeHealthy, v1alpha1.ReasonReadOnly)
	m.aimAt(team, "uri", to)
	m.Paste(pointSecret)
	m.Paste("After a dump", "/ci condition met")
	m.Paste("6. Let go of the old database")

	w.Must(errors.Join(to.Accepts(planeToken), to.Accepts(teamToken), to.Accepts(teamPlaneToken),
		harness.SameToken(w.AwaitPlane(m.plane, to, ""), planeToken),
		harness.SameToken(team.AwaitToken(m.teamToken, ""), teamToken),
		harness.Equal("the Secret's other key", string(harness.Get[corev1.Secret](team, harness.DatabaseSecret).Data["note"]), "kept")))
	next := rotate(team, m.teamToken, teamToken)
	w.Eventually("the replaced token is revoked in both databases", func() error {
		return errors.Join(to.Accepts(next), from.Refuses(next), to.Refuses(teamToken), from.Refuses(teamToken))
	})
}

func (m *move) toANewDeployment(from, to *harness.Database) {
	w, team := m.platform, m.team
	old := w.Published(harness.PlaneSecret)
	m.Set("DATABASE_URL", from.URL)
	m.Set("NEW_DATABASE_URL", to.URL)
	m.aimAt(w, "url", to)
	m.Paste(pointSecret)
	m.aimAt(team, "uri", to)
	m.Paste(pointSecret)
	m.Paste("After a move to a new Coder deployment", to.DeploymentID)

	w.Must(errors.Join(to.Accepts(w.Published(harness.PlaneSecret)), to.Accepts(team.Published(harness.PlaneSecret))))
	team.AwaitReason(m.teamToken, "Ready", v1alpha1.ReasonDeploymentMismatch)
	w.Eventually("the old token is revoked", func() error { return from.Refuses(old) })
}
