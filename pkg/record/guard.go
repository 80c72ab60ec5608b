package record

// The guards that a GuardRefusal names in its Path. They are sent, and label a metric: never change one.
const (
	GuardConnections = "connections" // too many from one address
	GuardUnfinished  = "unfinished"  // too many from one address that owe a request's head
	GuardHandshakes  = "handshakes"  // TLS handshakes too often
	GuardSlowHead    = "slow_head"
	GuardSlowBody    = "slow_body"
	GuardSlowRead    = "slow_read"
	GuardHTTP2       = "http2" // a flood of streams, resets or other frames
)
