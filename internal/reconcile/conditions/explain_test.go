package conditions

import (
	"encoding/base64"
	"errors"
	"fmt"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestExplainKeepsTheCausesWordsAndNoToken(t *testing.T) {
	token := coder.GenerateKey().Reveal()
	refusal := func(words string) error {
		return fmt.Errorf("cannot write: %w", kerrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "s", errors.New(words)))
	}
	const refused = `cannot write: secrets "s" is forbidden: `
	own := problem.New(problem.Unreachable, "it is down")
	quoting := func(reason problem.Reason, message string) *problem.Problem {
		return &problem.Problem{Reason: reason, Message: message, IsUnsteady: true}
	}
	cases := map[string]struct {
		err  error
		want *problem.Problem
	}{
		"None":     {nil, nil},
		"AProblem": {fmt.Errorf("wrapped: %w", own), own},
		"ARefusal": {refusal("exceeded quota"), quoting(problem.KubernetesRefused, refused+"exceeded quota")},
		"AnOutage": {errors.New("timed out"), quoting(problem.KubernetesError, "timed out")},
		"Several":  {errors.Join(errors.Join(nil, errors.New("first")), own), quoting(problem.KubernetesError, "first")},
		"AToken":   {refusal("got " + string(token)), quoting(problem.KubernetesRefused, refused+"got ***")},
		"InBase64": {refusal("got " + base64.StdEncoding.EncodeToString(token)), quoting(problem.KubernetesRefused, refused+"got ***")},
	}
	for name, tc := range cases {
		if diff := gocmp.Diff(tc.want, Explain(tc.err)); diff != "" {
			t.Errorf("%s: -want, +got:\n%s", name, diff)
		}
	}
}
