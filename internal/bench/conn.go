package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

// A conn is one keep-alive connection. It writes its requests by hand, since
// http.Client costs about as much as the floor does.
type conn struct {
	socket net.Conn
	host   string
	in     *bufio.Reader
	out    []byte
	body   bytes.Buffer
	waits  []time.Duration // for each answer
}

func dial(addr string) (*conn, error) {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	return &conn{socket: socket, host: addr, in: bufio.NewReader(socket)}, nil
}

// A request is a form to post.
type request struct {
	path   string
	header string // whole lines
	form   string
}

// header is the line that authenticates with the credential.
func (c credential) header() string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(c.ID+":"+c.Secret)) + "\r\n"
}

// post requires HTTP 200 and JSON, and reads that into answer.
func post[Answer any](c *conn, r request, answer *Answer) error {
	c.out = fmt.Appendf(c.out[:0], "POST %s HTTP/1.1\r\nHost: %s\r\n%sContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n%s",
		r.path, c.host, r.header, len(r.form), r.form)
	sent := time.Now()
	if err := c.socket.SetDeadline(sent.Add(30 * time.Second)); err != nil {
		return err
	}
	if _, err := c.socket.Write(c.out); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.body.Reset()
	if _, err := c.body.ReadFrom(response.Body); err != nil {
		return err
	}
	c.waits = append(c.waits, time.Since(sent))
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered HTTP %d: %.300s", r.path, response.StatusCode, c.body.Bytes())
	}
	return json.Unmarshal(c.body.Bytes(), answer)
}
