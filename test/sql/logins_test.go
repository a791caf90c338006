package sql

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// throughIAM returns a new client, which has no AWS credentials cached yet.
func (r *rig) throughIAM(url, region string) *rig {
	r.Helper()
	via := r.via(url, func(in *dsn.Input) { in.AWSRegion, in.CA = region, harness.PostgresCA() })
	via.client = &coderdb.Client{}
	r.Defer(via.client.Close)
	return via
}

// It is not parallel, since it changes the environment.
func TestRDSIAM(t *testing.T) {
	r := newRig(t, (*harness.World).Database)
	login := r.db.NewLogin().Grant()
	rds := login.BehindRDS()
	absent := t.TempDir() + "/absent"
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent, "AWS_PROFILE": "",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI": "", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "", "AWS_WEB_IDENTITY_TOKEN_FILE": "",
		"AWS_ACCESS_KEY_ID": harness.AWSAccessKeyID, "AWS_SECRET_ACCESS_KEY": harness.AWSSecretAccessKey, "AWS_SESSION_TOKEN": "",
	} {
		t.Setenv(name, value)
	}
	r.expect("with credentials", r.throughIAM(rds.URL(), harness.AWSRegion).lifeCycle(), works)

	refused := r.throughIAM(strings.Replace(rds.URL(), login.Name, "other", 1), harness.AWSRegion).lifeCycle()
	r.expect("as a role that may not connect", refused, v1alpha1.ReasonIAMLoginRefused, "not allowed: ***", `rds-db:connect as "other"`, "rds_iam")
	r.expect("in another region", r.throughIAM(rds.URL(), "us-east-1").lifeCycle(), v1alpha1.ReasonIAMLoginRefused, "wrong signature", "us-east-1")

	sent := len(rds.Passwords())
	byAddress := strings.Replace(rds.URL(), "localhost", "127.0.0.1", 1) + "?sslmode=require"
	r.expect("under a name that is not the server's", r.throughIAM(byAddress, harness.AWSRegion).lifeCycle(), v1alpha1.ReasonTLSFailed, "another name")
	r.Must(harness.Equal("login tokens sent", len(rds.Passwords()), sent))

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	r.expect("without credentials", r.throughIAM(rds.URL(), harness.AWSRegion).lifeCycle(), v1alpha1.ReasonNoAWSCredentials, "found none", "IAM role")

	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
	}))
	defer sts.Close()
	r.Must(os.WriteFile(absent+".jwt", []byte("made-up"), 0o600))
	t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/made-up")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", absent+".jwt")
	r.expect("with a role that does not trust the pod", r.throughIAM(rds.URL(), harness.AWSRegion).lifeCycle(), v1alpha1.ReasonNoAWSCredentials, "AWS answers AccessDenied")
}

func TestParametersThatTightenSecurityAreHeeded(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin().Grant()
	// It asks for the password in clear, and has only TLS 1.2.
	other := login.BehindRDS()
	atOther := harness.AtAddress(strings.TrimSuffix(login.URL(), "?sslmode=disable"), fmt.Sprintf("localhost:%d", other.Port))
	const failed = v1alpha1.ReasonAuthenticationFailed

	r.expect("the method that the server uses", r.via(login.URL()+"&require_auth=scram-sha-256").lifeCycle(), works)
	r.expect("another method", r.via(login.URL()+"&require_auth=md5").lifeCycle(), failed, "require_auth")
	r.expect("a forbidden method", r.via(atOther+"?require_auth=!password").lifeCycle(), failed, "require_auth")
	r.expect("channel binding outside SCRAM", r.via(atOther+"?channel_binding=require").lifeCycle(), failed, "channel binding")
	r.expect("a later TLS", r.via(atOther+"?ssl_min_protocol_version=TLSv1.3").lifeCycle(), v1alpha1.ReasonTLSFailed, "ssl_min_protocol_version")
	r.Must(harness.Equal("passwords sent", len(other.Passwords()), 0))
}

func TestASlowLoginHasTheTimeThatTheURLGivesIt(t *testing.T) {
	r := own(t)
	proxy := r.Proxy(r.db)
	proxy.DelayLogins(5 * time.Second)
	errs := together(2, func(i int) error { return r.via(proxy.URL + []string{"", "&connect_timeout=30"}[i]).listOnly() })
	r.expect("by default", errs[0], v1alpha1.ReasonUnreachable, "did not answer in time", "connect_timeout")
	r.expect("with connect_timeout", errs[1], works)
}

func TestSilentHostsLeaveTimeForTheLast(t *testing.T) {
	r := own(t)
	var hosts []string
	for range 7 {
		proxy := r.Proxy(r.db)
		proxy.Hang()
		hosts = append(hosts, fmt.Sprintf("127.0.0.1:%d", r.via(proxy.URL).conn.Hosts[0].Port))
	}
	r.expect("after seven", r.via(harness.AtAddress(r.db.URL, strings.Join(hosts, ",")+",127.0.0.1:5432")).lifeCycle(), works)
}

func TestANameLeadsPastAStandbyToThePrimary(t *testing.T) {
	r := own(t)
	standby, _ := r.db.StartStandby()
	// One name has one port, so the addresses that it resolves to bring their own.
	addresses := []string{standby, "127.0.0.1:5432"}
	r.client.LookupHost = func(context.Context, string) ([]string, error) { return addresses, nil }
	r.expect("a standby first", r.via(harness.AtAddress(r.db.URL, "db.example.org")).lifeCycle(), works)
}

func TestAMaskNeverGivesThePasswordAway(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin()
	r.db.Exec("ALTER ROLE " + login.Name + " CONNECTION LIMIT 0")
	for _, password := range []string{login.Name, "role", "connections"} {
		login.SetPassword(password)
		r.Must(harness.Contains("the message", fmt.Sprint(r.via(login.URL()).listOnly()), `too many connections for role "`+login.Name+`"`))
	}
}

func TestALoginTokenIsSignedForEachSession(t *testing.T) {
	r := newRig(t, (*harness.World).Database)
	rds := r.db.NewLogin().Grant().BehindRDS()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ACCESS_KEY_ID", harness.AWSAccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", harness.AWSSecretAccessKey)
	via := r.throughIAM(rds.URL(), harness.AWSRegion)
	token := via.mint("a")

	r.AwaitTime(time.Now().Add(time.Second))
	rds.ExpireLogins()
	first := rds.Passwords()[0]
	withOldToken := r.via(rds.URL(), func(in *dsn.Input) { in.Content.Password = first })
	r.expect("the first login token", withOldToken.listOnly(), v1alpha1.ReasonAuthenticationFailed, "expired", "database.awsIAM")
	_, err := via.revoke("a")
	r.Must(errors.Join(err, r.db.Refuses(token)))
}
