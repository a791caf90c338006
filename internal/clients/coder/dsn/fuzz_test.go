package dsn

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// marker stands for a password. It is in lower case, as host names become.
const marker = "zq7marker7qz"

func checkRefusal(t *testing.T, err error) {
	t.Helper()
	if !problem.From(err).Has(problem.InvalidURL) || strings.Contains(err.Error(), marker) {
		t.Errorf("got %q, want the reason InvalidURL and no password", err)
	}
}

func quoted(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}

// An unescaped password that spells one of these makes a well-formed URL with
// another meaning, for Coder too.
var spellsParameter = regexp.MustCompile(`[?&](user|password|application_name|options)=`)

func FuzzParse(f *testing.F) {
	for _, seed := range [][2]string{
		{"postgres://coder:", "@db.example:5432/main?sslmode=disable"},
		{"postgresql://coder@[::1]:1,b/main?password=", "&search_path=a"},
		{"host=db user=coder password='", `\'' dbname=main`},
		{"12/", "?a#b"}, {"@a/", "%zz"}, {"", ""},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		// Wherever the marker lands, no refusal may repeat it.
		text := before + marker + after
		if _, err := Parse(fromString(text)); err != nil {
			checkRefusal(t, err)
		}

		// As a password, the text must stay out of everything that is shown.
		forms := []string{
			"postgres://coder:" + url.QueryEscape(text) + "@db.example/main",
			"postgres://coder@db.example/main?password=" + url.QueryEscape(text),
			"host=db.example user=coder dbname=main password=" + quoted(text),
		}
		if !spellsParameter.MatchString(text) {
			forms = append(forms, "postgres://coder:"+text+"@db.example/main")
		}
		for _, form := range forms {
			c, err := Parse(fromString(form))
			if err != nil {
				checkRefusal(t, err)
			} else if shown := c.User + "@" + c.Address(); shown != "coder@db.example:5432/main" {
				t.Errorf("Parse(%q) leads to %q", form, shown)
			}
		}
	})
}

func TestParseReadsBackWhatWasWritten(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 432))
	word := func(alphabet string) string {
		letters := []rune(alphabet)
		out := make([]rune, 1+r.IntN(12))
		for i := range out {
			out[i] = letters[r.IntN(len(letters))]
		}
		return string(out)
	}
	const awkward = `ab01 @:/?#[]&=+,;'"\$!é%`
	for range 3000 {
		host := coder.Host{Name: []string{"db.example", "192.0.2.7", "2001:db8::7"}[r.IntN(3)], Port: uint16(1 + r.IntN(65535))}
		user, password, database := word("ab01_-.@"), word(awkward), word("ab01_- é")
		want := coder.Connection{Hosts: []coder.Host{host}, User: user, Password: []byte(password), Database: database, SSLMode: "verify-ca"}
		if host.Name == "db.example" {
			want.SearchNamespace = "team"
		}

		address := net.JoinHostPort(host.Name, strconv.Itoa(int(host.Port)))
		location := address + "/" + url.PathEscape(database) + "?sslmode=verify-ca"
		forms := []string{
			"postgres://" + url.UserPassword(user, password).String() + "@" + location,
			"postgresql://" + location + "&" + url.Values{"user": {user}, "password": {password}}.Encode(),
			fmt.Sprintf("host=%s port=%d user=%s password=%s dbname=%s sslmode=verify-ca", host.Name, host.Port, user, quoted(password), quoted(database)),
		}
		// A percent sign that is left as it is can be taken for an escape.
		if !strings.Contains(password, "%") {
			forms = append(forms, "postgres://"+user+":"+password+"@"+location)
		}
		for _, form := range forms {
			got, err := Parse(fromString(form + "\n"))
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Fatalf("Parse(%q): %v, -want +got:\n%s", form, err, diff)
			}
		}
	}
}
