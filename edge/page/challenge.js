// @ts-check
// Solves the page's proof of work, posts the solution, and loads the page again.
// It keeps to ES5 and brings its own SHA-256, since plain HTTP has no WebCrypto.
// Comments are dropped before it is sent, unless they start with two slashes after code.
(function () {
  "use strict";

  var SLICE_MS = 25;
  var POST_ATTEMPTS = 3;
  // A challenge this soon after the last one means that the clearance did not stick.
  var LOOP_MS = 30000;
  var MAX_ROUNDS = 3;
  var ROUNDS_KEY = "seawall-rounds";
  // Where a token holds its difficulty. Its first four words are the seed.
  var DIFFICULTY_AT = 18;

  var box = /** @type {HTMLElement} */ (document.getElementById("challenge"));
  var intro = /** @type {HTMLElement} */ (document.getElementById("intro"));
  var bar = /** @type {HTMLProgressElement} */ (box.querySelector("progress"));
  var button = /** @type {HTMLButtonElement} */ (box.querySelector("button"));
  var token = box.getAttribute("data-token") || "";
  var isForm = box.hasAttribute("data-form");
  var loadedAt = Date.now();

  var initial = new Int32Array(8);
  var constants = new Int32Array(64);
  var words = new Int32Array(64);

  /** SHA-256's constants are the fractions of the first primes' roots. */
  function deriveConstants() {
    for (var n = 2, found = 0; found < 64; n++) {
      for (var divisor = 2; n % divisor; ) divisor++;
      if (divisor < n) continue;
      if (found < 8) initial[found] = Math.sqrt(n) * 0x100000000;
      constants[found++] = Math.pow(n, 1 / 3) * 0x100000000;
    }
  }

  /** @returns {number} the first word of the SHA-256 of the block in words[0..15] */
  function hash() {
    var w = words, s = initial;
    var a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], f = s[5], g = s[6], h = s[7];
    for (var i = 0; i < 64; i++) {
      if (i > 15) {
        var x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + w[i - 7] + ((x >>> 7 | x << 25) ^ (x >>> 18 | x << 14) ^ x >>> 3) +
          ((y >>> 17 | y << 15) ^ (y >>> 19 | y << 13) ^ y >>> 10);
      }
      var t = h + constants[i] + w[i] + (e & f ^ ~e & g) +
        ((e >>> 6 | e << 26) ^ (e >>> 11 | e << 21) ^ (e >>> 25 | e << 7)) | 0;
      var u = (a & b ^ a & c ^ b & c) +
        ((a >>> 2 | a << 30) ^ (a >>> 13 | a << 19) ^ (a >>> 22 | a << 10)) | 0;
      h = g; g = f; f = e; e = d + t | 0;
      d = c; c = b; b = a; a = t + u | 0;
    }
    return a + s[0] | 0;
  }

  /** @param {(nonce: number) => void} done */
  function solve(done) {
    var bytes = atob(token.slice(0, 28).replace(/-/g, "+").replace(/_/g, "/"));
    var difficulty = bytes.charCodeAt(DIFFICULTY_AT);
    deriveConstants();
    // The block is the seed, a 64-bit nonce, then padding and the length in bits.
    for (var i = 0; i < 16; i++) words[i >> 2] = words[i >> 2] << 8 | bytes.charCodeAt(i);
    words[6] = 1 << 31;
    words[15] = 192;

    var nonce = 0;
    // A background tab's timers are slowed down; its messages are not.
    var channel = new MessageChannel();
    channel.port1.onmessage = function () {
      for (var until = Date.now() + SLICE_MS; nonce % 256 || Date.now() < until; nonce++) {
        words[5] = nonce;
        if (hash() >>> 32 - difficulty === 0) return done(nonce);
      }
      // The chance that this many tries would have been enough.
      bar.value = 1 - Math.exp(-nonce / Math.pow(2, difficulty));
      channel.port2.postMessage(0);
    };
    bar.hidden = false;
    channel.port2.postMessage(0);
  }

  /**
   * @param {number} nonce
   * @param {number} attempt
   */
  function post(nonce, attempt) {
    var request = new XMLHttpRequest();
    // A relative address would inherit a user name and password from the page's.
    request.open("POST", location.protocol + "//" + location.host + box.getAttribute("data-path"));
    request.setRequestHeader(box.getAttribute("data-header") || "", token + "." + nonce);
    request.timeout = 15000;
    request.onloadend = function () {
      var status = request.status;
      if (status === 204) return isForm ? finish("passed") : reload("stuck");
      // A refused solution has expired, or the visitor is now blocked: the next page says which.
      if (status === 403 && !isForm) return reload("failed");
      if (attempt === POST_ATTEMPTS) return finish("failed");
      setTimeout(post, attempt * 1000, nonce, attempt + 1);
    };
    request.send();
  }

  /**
   * Reloading keeps the query, the fragment, the referrer and the history as they were.
   * @param {string} excuse what to show instead, if this has become a loop
   */
  function reload(excuse) {
    bar.value = 1;
    if (isLoop()) finish(excuse);
    else location.reload();
  }

  /** @returns {boolean} whether this tab has reloaded too often; it counts this round */
  function isLoop() {
    try {
      var last = (sessionStorage.getItem(ROUNDS_KEY) || "").split(" ");
      var round = loadedAt - Number(last[0]) < LOOP_MS ? Number(last[1]) + 1 : 1;
      sessionStorage.setItem(ROUNDS_KEY, Date.now() + " " + round % MAX_ROUNDS);
      return round >= MAX_ROUNDS;
    } catch (noStorage) {
      return performance.navigation.type === performance.navigation.TYPE_RELOAD;
    }
  }

  /** @returns {boolean} */
  function cookiesWork() {
    try {
      var likeClearance = location.protocol === "https:" ? ";secure;samesite=none;partitioned" : "";
      document.cookie = "seawall-probe=1;path=/;max-age=10" + likeClearance;
      return document.cookie.indexOf("seawall-probe=") >= 0;
    } catch (sandboxed) {
      return false;
    }
  }

  /** @param {string} message the id of the paragraph to show */
  function finish(message) {
    var paragraph = /** @type {HTMLElement} */ (document.getElementById(message));
    bar.hidden = true;
    // It promises that nothing need be done; a form's says that the form was not sent.
    intro.hidden = !isForm;
    paragraph.hidden = button.hidden = false;
  }

  button.onclick = function () {
    if (isForm) history.back();
    else location.reload();
  };
  if (cookiesWork()) solve(function (nonce) { post(nonce, 1); });
  else finish("cookies");
})();
