package plugin

import (
	"encoding/base64"
	"strings"
	"testing"
)

const (
	testID     = "Xk3pQ9aB1c"
	testSecret = "s3cretS3cretS3cretS3cr"
	testToken  = testID + "-" + testSecret
)

func TestAKeyIsFoundHoweverItIsPasted(t *testing.T) {
	for name, text := range map[string]string{
		"ID":          testID,
		"Token":       testToken,
		"Notepad":     "\ufeff" + testID + "\r\n",
		"PowerShell":  "\xff\xfe" + strings.Join(strings.Split(testToken+"\r\n", ""), "\x00") + "\x00",
		"Quoted":      ` "` + testID + `" `,
		"Header":      "Coder-Session-Token: " + testToken,
		"Variable":    "export CODER_SESSION_TOKEN='" + testToken + "'",
		"TwiceInALog": `2027-01-31T09:00:00Z GET /api?coder_session_token=` + testToken + "\nagain " + testToken,
		"Base64":      base64.StdEncoding.EncodeToString([]byte(testToken)),
		"CutShort":    testID + "-s3cr...",
		"RowName":     "crossplane-0b0e8f0c-8d7e-4c59-9a55-0123456789ab-" + testID,
	} {
		if got, err := keyIDIn(text); got != testID || err != nil {
			t.Errorf("%s: got %q and %v, want %s", name, got, err, testID)
		}
	}
}

func TestBadInputIsNamedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "neither a token",
		testSecret:                              "neither a token",
		testID[1:] + "-" + testSecret:           "neither a token",
		testToken + " Another123-" + testSecret: "the IDs " + testID + ", Another123",
	} {
		_, err := keyIDIn(text)
		if err == nil || exitCodeOf(err) != exitUsage || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), testSecret) {
			t.Errorf("for %q got %v, want a usage error that says %q and has no secret half", text, err, want)
		}
	}
}

func TestAResourceIsNamedAsForKubectl(t *testing.T) {
	for args, want := range map[string]string{
		"coder":              "coder",
		"controlplane/coder": "controlplane/coder",
		"ControlPlane coder": "controlplane/coder",
		"controlplanes.coder.crossplane.io/coder": "controlplane/coder",
		"operatortokens/ci":                       "operatortoken/ci",
		"secret/ci":                               "",
		"operatortoken/":                          "",
		"operatortoken/team/ci":                   "",
		testToken:                                 "",
	} {
		if got, err := parseResourceName(strings.Fields(args)); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q is %q with the error %v, want %q", args, got, err, want)
		}
	}
}
