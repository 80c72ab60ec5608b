package route

// Covers reports whether the pattern matches every path that the other does.
func (p Pattern) Covers(other Pattern) bool {
	if len(p.segments) > len(other.segments) || p.exact && (!other.exact || len(p.segments) < len(other.segments)) {
		return false
	}
	for i, segment := range p.segments {
		if segment != "" && segment != other.segments[i] {
			return false
		}
	}
	return true
}
