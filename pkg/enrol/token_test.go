package enrol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var token = Token{Pin: [32]byte{1, 2, 3}, Secret: "SECRETSECRET"}

func TestATokenFileReadsHoweverItWasSaved(t *testing.T) {
	const versionOne = "swjoin1.AQIDAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA.SECRETSECRET"
	config := Config{TokenFile: filepath.Join(t.TempDir(), "token")}
	for _, text := range []string{versionOne, token.Text() + "\n", "\ufeff" + versionOne + " \r\n"} {
		_ = os.WriteFile(config.TokenFile, []byte(text), 0o600)
		if got, err := config.ReadToken(); err != nil || got != token {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	_ = os.WriteFile(config.TokenFile, []byte(versionOne[20:]), 0o600)
	if _, err := config.ReadToken(); err == nil || !strings.Contains(err.Error(), config.TokenFile) || strings.Contains(err.Error(), token.Secret) {
		t.Errorf("a cut token must name its file and not its secret: %v", err)
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(token.Text())
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseToken(text); err == nil {
			if again, err := ParseToken(parsed.Text()); err != nil || again != parsed {
				t.Errorf("%q does not survive being written", text)
			}
		}
	})
}
