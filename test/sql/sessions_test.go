package sql

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAtMostFourSessionsForOneDatabase(t *testing.T) {
	r := own(t)
	vias := []*rig{r.via(r.db.NewLogin().Grant().URL()), r.via(r.db.NewLogin().Grant().URL())}
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(together(24, func(i int) error {
			_, err := vias[i%2].list("a")
			return err
		})...)
	}()
	most := 0
	for running := true; running; {
		select {
		case err := <-done:
			r.Must(err)
			running = false
		default:
		}
		most = max(most, r.sessions())
	}
	r.Must(harness.Expect(most > 0 && most <= 4, "saw %d sessions at once, want 1 to 4", most))

	r.client.Close()
	r.Eventually("the sessions are closed", func() error { return harness.Equal("sessions", r.sessions(), 0) })
}

const ourSessions = ` FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'provider-coder'`

func (r *rig) sessions() int { return harness.Value[int](r.db, `SELECT count(*)`+ourSessions) }

func TestSessionIsNotLentToOtherCredentials(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin().Grant()
	r.expect("the right password", r.via(login.URL()).lifeCycle(), works)
	wrong := r.via(strings.Replace(login.URL(), login.Password, rand.Text(), 1))
	wrong.expect("a wrong one, beside an idle session", wrong.lifeCycle(), v1alpha1.ReasonAuthenticationFailed, "check the user and password")
}

func TestSessionClosedByTheServerIsReplaced(t *testing.T) {
	r := own(t)
	r.expect("before", r.lifeCycle(), works)
	r.Must(harness.Equal("sessions ended", harness.Value[int](r.db, `SELECT count(pg_terminate_backend(pid, 10000))`+ourSessions), 1))
	r.expect("after", r.lifeCycle(), works)
}

func TestTheReleasedGrantsAreEnoughForTokensAndEachIsNeeded(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin().GrantAsReleased()
	via := r.via(login.URL())
	r.expect("with every grant", via.lifeCycle(), works)

	// What the file granted is read back, so that no grant is left out.
	grants := harness.Value[[]string](r.db, `
SELECT ARRAY(SELECT privilege_type || ' ON ' || table_name FROM information_schema.table_privileges WHERE grantee = $1
             UNION ALL
             SELECT 'UPDATE (' || column_name || ') ON ' || table_name FROM information_schema.column_privileges WHERE grantee = $1 AND privilege_type = 'UPDATE')`, login.Name)
	r.Must(harness.Equal("grants", len(grants), 13))
	for _, grant := range grants {
		// Creating the user takes the most privileges.
		r.db.Exec(`UPDATE users SET deleted = true WHERE username = $1`, r.User())
		r.db.Exec(fmt.Sprintf("REVOKE %s FROM %s", grant, login.Name))
		err := via.lifeCycle()
		r.expect("without "+grant, err, v1alpha1.ReasonMissingPrivilege)
		r.Must(harness.Equal("message", fmt.Sprint(err), "the database role lacks privileges; grant it "+grant))
		r.db.Exec(fmt.Sprintf("GRANT %s TO %s", grant, login.Name))
	}

	r.client.Close()
	r.db.Exec(`REVOKE CONNECT ON DATABASE ` + r.db.Name + ` FROM PUBLIC`)
	r.expect("without CONNECT", via.lifeCycle(), v1alpha1.ReasonMissingPrivilege, "CONNECT")
}

func TestASessionThatIsUsedAgainPlansItsGuardsOnceAndOutlastsAMigration(t *testing.T) {
	r := own(t)
	proxy := r.Proxy(r.db)
	var parsed atomic.Int32
	proxy.Intercept(func(sql string) harness.Fault {
		if strings.Contains(sql, "pg_is_in_recovery") {
			parsed.Add(1)
		}
		return harness.Pass
	})
	via := r.via(proxy.URL)
	r.Must(errors.Join(via.lifeCycle(), via.lifeCycle(), harness.Equal("how often the guard was parsed", parsed.Load(), 3)))

	r.db.Exec(`ALTER TABLE api_keys ALTER token_name TYPE varchar(200)`)
	r.expect("after a column has changed its type", via.lifeCycle(), works)
}
