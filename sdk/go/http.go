package weir

const shownBytes = 500

// A Request goes to one of the hosts and ports that the manifest's allow.http lists.
type Request struct {
	Method  string
	URL     string
	Headers map[string]string
	Body    []byte
}

// A Response has its headers' names in lower case.
type Response struct {
	Status  int
	Headers map[string]string
	Body    []byte
}

// Send returns a response of any status, or a [Retry] error if the server cannot be reached.
func (r Request) Send() (*Response, error) { return send(r) }

// Check gives an error for any status but 2xx: [Retry] for 408, 429 and 5xx, and otherwise [Fatal].
func (r *Response) Check() error {
	fail := Fatal
	switch {
	case r.Status/100 == 2:
		return nil
	case r.Status == 408 || r.Status == 429 || r.Status >= 500:
		fail = Retry
	}
	return fail("the server answered %d: %s", r.Status, r.Body[:min(len(r.Body), shownBytes)])
}
