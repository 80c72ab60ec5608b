package detect

import (
	"strings"

	"github.com/seawall-project/seawall/pkg/record"
)

// Cost is counted in ordinary requests.
const (
	cheapCost = 0.05
	// A cheap answer is no larger than this.
	smallBytes = 512 << 10
	// A download costs one request more for each of these, up to maxCost, so that no single file is a flood.
	bytesPerCost = 4 << 20
	maxCost      = 10
	// defaultFastMs stands in until the judge has learned how fast the site's assets are.
	defaultFastMs = 50
)

// costOf prices a request whose answer is known. It is cheap only if it looks static
// and was answered fast and small: anyone can end a search in ".css", and a fast
// origin is still worth protecting.
func costOf(r *record.Record, static bool, fastMs float64) float64 {
	if static && r.Outcome.Bytes <= smallBytes && tookMs(r) <= fastMs && r.Outcome.Status < 500 {
		return cheapCost
	}
	return min(maxCost, 1+float64(max(0, r.Outcome.Bytes)/bytesPerCost))
}

func tookMs(r *record.Record) float64 { return r.Outcome.Took.Seconds() * 1000 }

// looksStatic believes the origin's content type where there is one, and otherwise the path.
func looksStatic(r *record.Record) bool {
	if isHealthCheck(r.Path) {
		return true
	}
	if r.Outcome.Status == 200 {
		kind, format, _ := strings.Cut(r.Outcome.ContentType, "/")
		switch {
		case kind == "image", kind == "font", kind == "audio", kind == "video",
			format == "css", format == "wasm", strings.HasSuffix(format, "javascript"):
			return true
		case format == "html":
			return false
		}
	}
	return isAssetPath(r.Path)
}

func isAssetPath(path string) bool {
	switch extensionOf(path) {
	case "css", "js", "mjs", "map", "wasm", "png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico", "bmp",
		"woff", "woff2", "ttf", "otf", "eot", "txt", "webmanifest", "swf", "mp3", "mp4", "webm", "m4s", "ts", "m3u8", "mpd", "pbf", "mvt":
		return true
	case "php", "asp", "aspx", "jsp", "cgi":
		return false
	}
	switch strings.Trim(sectionOf(path), "/") {
	case "static", "assets", "asset", "image", "images", "img", "imgs", "media", "fonts", "css", "js", "_next", "_nuxt",
		"thumb", "thumbs", "thumbnail", "thumbnails", "avatar", "avatars", "icons", "tiles":
		return true
	}
	return false
}

// isHealthCheck knows the paths that balancers poll, many times a second from one address.
func isHealthCheck(path string) bool {
	path = strings.TrimSuffix(path, "/")
	name, _, _ := strings.Cut(path[strings.LastIndexByte(path, '/')+1:], ".")
	switch strings.TrimLeft(name, "_") {
	case "health", "healthz", "healthy", "healthcheck", "health-check", "health_check", "heartbeat", "ping", "status", "server-status",
		"ready", "readyz", "readiness", "livez", "liveness", "alive", "up", "metrics", "*":
		return true
	}
	return false
}

// isProbe knows what scanners look for, and no page links to.
func isProbe(path string) bool {
	switch extensionOf(path) {
	case "bak", "old", "sql", "ini", "env", "conf", "config", "log", "pem", "key", "swp", "yml":
		return true
	}
	return strings.Contains(path, "/.") && !strings.HasPrefix(path, "/.well-known/")
}

func extensionOf(path string) string {
	const longest = len(".webmanifest")
	for i := len(path) - 1; i >= max(0, len(path)-longest) && path[i] != '/'; i-- {
		if path[i] == '.' {
			return strings.ToLower(path[i+1:])
		}
	}
	return ""
}

// sectionOf returns a path's first directory, such as "/item/", or "" if it is in none.
func sectionOf(path string) string {
	if len(path) > 1 {
		if end := strings.IndexByte(path[1:], '/'); end >= 0 {
			return path[:end+2]
		}
	}
	return ""
}
