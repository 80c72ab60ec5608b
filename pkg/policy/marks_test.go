package policy

import (
	"net/netip"
	"slices"
	"testing"
)

func TestMarksNeverChange(t *testing.T) {
	got := MarksOf(&Facts{Client: netip.MustParseAddr("203.0.113.7"), JA4: "ja4", UserAgent: "shop/7.2 okhttp/4.12", APIKey: 9})
	if want := (Marks{App: 0xaa9f1215cd0b7642, Partner: 0x59bb2d69081b6f18, Key: 0x9}); got != want {
		t.Errorf("the marks are %#v, and stored policies hold %#v", got, want)
	}
}

func TestFamilyOutlastsVersionsAndDevices(t *testing.T) {
	for _, pair := range []struct {
		a, b string
		same bool
	}{
		{"shop/7.2 (Android 14; Pixel 8) okhttp/4.12", "shop/10.0.1 (Android 9; SM-G973F) okhttp/5.0", true},
		{"shop/7.2 okhttp/4.12", "okhttp/4.12", false},
		{"Mozilla/5.0 (compatible; Findbot/2.1)", "Mozilla/5.0 (compatible; Seekbot/2.1)", false},
	} {
		if (FamilyOf(pair.a) == FamilyOf(pair.b)) != pair.same {
			t.Errorf("%q and %q: want same family = %v", pair.a, pair.b, pair.same)
		}
	}
}

func TestSpared(t *testing.T) {
	here, elsewhere := netip.MustParseAddr("203.0.113.7"), netip.MustParseAddr("198.51.100.7")
	app, partner := Facts{Client: here, JA4: "a", UserAgent: "shop/1"}, Facts{Client: here, JA4: "p", UserAgent: "sync/1"}
	spare := slices.Sorted(slices.Values([]Hash{AssetMark, PathMark("/api/"), PathMark("/poll"), MarksOf(&app).App, MarksOf(&partner).Partner, 77}))
	for facts, want := range map[Facts]bool{
		{Client: elsewhere, JA4: "a", UserAgent: "shop/2"}:   true,
		{Client: here, JA4: "tool", UserAgent: "shop/1"}:     false,
		{Client: here.Next(), JA4: "p", UserAgent: "sync/1"}: true,
		{Client: elsewhere, JA4: "p", UserAgent: "sync/1"}:   false,
		{Client: here, APIKey: 77}:                           true,
		{Client: here, Path: "/a/B.PNG"}:                     true,
		{Client: here, Path: "/images/upload.php"}:           false,
		{Client: here, Path: "/api/7"}:                       true,
		{Client: here, Path: "/poll"}:                        true,
		{Client: here, Path: "/polls"}:                       false,
	} {
		if got := Spared(&facts, spare); got != want {
			t.Errorf("%+v: spared is %v", facts, got)
		}
	}
}
