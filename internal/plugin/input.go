package plugin

import (
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/term"
)

// maxInput is far more than a line of a log with a token in it.
const maxInput = 64 << 10

var (
	// wholeToken finds what must never be printed or sent, whatever stands around it.
	wholeToken = regexp.MustCompile(`([0-9A-Za-z]{10})-[0-9A-Za-z]{22}`)
	// rowName is how Coder and its audit log name one of the provider's tokens.
	rowName = regexp.MustCompile(`^crossplane-[-0-9a-f]{36}-([0-9A-Za-z]{10})$`)
	// A token that a log has cut short or masked still has its ID.
	idOrStartOfToken = regexp.MustCompile(`^([0-9A-Za-z]{10})(-\S*)?$`)
)

// readKeyID returns the ID that an argument names. For "-", it reads the standard input.
func (p *plugin) readKeyID(arg string) (string, error) {
	if arg != "-" {
		return keyIDIn(arg)
	}
	input, err := p.readInput()
	if err != nil {
		return "", fmt.Errorf("cannot read the standard input: %w", err)
	}
	if len(input) > maxInput {
		return "", failf(exitUsage, "the input has more than %d KiB; give only the line with the token", maxInput>>10)
	}
	return keyIDIn(string(input))
}

func (p *plugin) readInput() ([]byte, error) {
	if file, isTerminal := p.terminal(); isTerminal {
		say(p.ErrOut, "Paste the token or its ID, and press Enter. It is not shown.")
		return term.ReadPassword(int(file.Fd()))
	}
	return io.ReadAll(io.LimitReader(p.In, maxInput+1))
}

// terminal returns the standard input, if someone is typing there.
func (p *plugin) terminal() (*os.File, bool) {
	file, isFile := p.In.(*os.File)
	return file, isFile && term.IsTerminal(int(file.Fd()))
}

// keyIDIn finds the one key that a text names. Its errors never quote the text.
func keyIDIn(text string) (string, error) {
	// UTF-16, which PowerShell writes, is ASCII with zeros in between and a mark that is not UTF-8.
	text = strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\x00", "")
	text = strings.Trim(text, "\ufeff \t\r\n\u00a0\"'`")

	ids := idsOfTokensIn(text)
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && len(ids) == 0 {
		// That is how a Secret has it.
		ids = idsOfTokensIn(string(decoded))
	}
	switch {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return "", failf(exitUsage, "the input has several tokens, with the IDs %s; give one ID", someOf(ids))
	}
	for _, form := range []*regexp.Regexp{rowName, idOrStartOfToken} {
		if match := form.FindStringSubmatch(text); match != nil {
			return match[1], nil
		}
	}
	return "", failf(exitUsage, "that is neither a token nor a key's ID, which is the ten letters and digits before a token's hyphen")
}

func idsOfTokensIn(text string) []string {
	var ids []string
	for _, match := range wholeToken.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(ids, match[1]) {
			ids = append(ids, match[1])
		}
	}
	return ids
}
