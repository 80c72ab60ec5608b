package queue

import "time"

const (
	// firstLimit is how many requests may be in flight before the origin has shown what it can take.
	firstLimit = 128
	leastLimit = 8

	// A round of measurement has at least this many answers, over at least this long.
	roundAnswers = 8
	roundTime    = 100 * time.Millisecond
	// slack is the delay at the origin that is never taken for congestion.
	slack = 50 * time.Millisecond
	// risesToAct is how many rounds in a row the quickest answer must get slower.
	risesToAct = 2
	// roundsToAdopt keeps a pause, of the origin or of the edge, from passing for slower work.
	roundsToAdopt = 3
	// usualRounds is the memory of the usual latency.
	usualRounds = 100
	// calmFor is how long nobody must have waited for congestion to be over.
	calmFor = 3 * time.Second
)

// limiter finds how many requests an origin can work on at once.
//
// A queue that grows inside the origin delays every request, and more each round, so the
// sign of congestion is that even the quickest answer keeps getting slower. A slow route,
// or one slow client, does not show it. From then on the limit is what Little's law
// gives for a latency somewhat above the usual, which keeps the origin's workers fed.
type limiter struct {
	limit     float64
	congested bool

	usual  time.Duration // the mean latency without congestion
	rounds int
	rises  int
	slow   int           // rounds in a row that were slow in spite of the limit
	last   time.Duration // the quickest answer of the last round
	peak   float64       // answers a second when congestion began
	since  time.Duration // when it began
	waited time.Duration // when a request last had to wait

	began         time.Duration // the round
	answers       int
	sum, quickest time.Duration
}

func (l *limiter) observe(took time.Duration, inFlight int, now time.Duration) {
	if l.congested && now-took < l.since {
		l.began = now // It stood in the backlog, and says nothing of the present limit.
		return
	}
	if l.answers == 0 || took < l.quickest {
		l.quickest = took
	}
	l.answers, l.sum = l.answers+1, l.sum+took
	if !l.congested && float64(inFlight) >= l.limit && took <= l.target() {
		l.limit++
	}
	// Workers that start together finish together, so a shorter round would misjudge the rate.
	span := now - l.began
	if l.answers < roundAnswers || span < max(roundTime, min(l.usual, time.Second)) {
		return
	}
	mean, rate := l.sum/time.Duration(l.answers), float64(l.answers)/span.Seconds()
	if l.congested {
		l.steer(mean, now)
	} else {
		l.watch(mean, rate, span, inFlight, now)
	}
	l.last, l.began, l.answers, l.sum = l.quickest, now, 0, 0
}

func (l *limiter) target() time.Duration { return l.usual*3/2 + slack }

func (l *limiter) watch(mean time.Duration, rate float64, span time.Duration, inFlight int, now time.Duration) {
	if l.rises++; l.rounds == 0 || l.quickest-l.last < max(span/20, l.last/50) {
		l.rises = 0
	}
	// A backlog is served in turn, so its answers take about as long as each other.
	inTurn := mean-l.quickest < max((span+l.usual)/2, l.quickest/4)
	fitting := max(rate*l.target().Seconds(), leastLimit)
	switch {
	case l.rises >= risesToAct && l.quickest > l.target() && inTurn && float64(inFlight) > 2*fitting:
		l.congested, l.limit, l.peak, l.since, l.waited = true, fitting, rate, now, now
	case l.rises == 0:
		l.rounds = min(l.rounds+1, usualRounds)
		l.usual += (mean - l.usual) / time.Duration(l.rounds)
		// Room that is no longer used would let the next flood build a backlog.
		l.limit = max(firstLimit, min(l.limit, max(l.limit*0.99, 2*float64(inFlight))))
	}
}

func (l *limiter) steer(mean, now time.Duration) {
	if l.slow++; mean <= l.target() || l.limit/mean.Seconds() >= l.peak/2 {
		l.slow = 0
	}
	if l.slow >= roundsToAdopt {
		// Less in flight cost throughput and brought no speed: the work itself has become
		// slower. The limit stays in force, since lifting it in a flood would bury the origin.
		l.usual, l.peak, l.slow = mean, l.limit/mean.Seconds(), 0
		return
	}
	ratio := min(max(float64(l.target())/float64(max(mean, 1)), 0.8), 2)
	if ratio < 1 || now-l.waited < roundTime {
		l.limit = max(l.limit*(1+ratio)/2, leastLimit)
	}
}

// timeToTell is how much longer congestion takes to show in a slow origin than in a quick one.
func (l *limiter) timeToTell() time.Duration {
	if l.congested {
		return 0
	}
	return min((risesToAct+1)*l.usual, 2*time.Second)
}

// settle ends congestion once the limit holds nobody back.
func (l *limiter) settle(now time.Duration) {
	if l.congested && now-l.waited > calmFor {
		l.congested, l.rises, l.slow, l.limit = false, 0, 0, max(l.limit, firstLimit)
	}
}
