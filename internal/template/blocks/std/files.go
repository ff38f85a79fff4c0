package std

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"mime/multipart"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/funcs"
)

// localFile reads a file of the template. Like the file functions, it sees nothing else of the provisioner's machine.
func localFile(sensitive bool) computed {
	resultsOf := func(content []byte) map[string]string {
		sumMD5, sum1, sum256, sum512 := md5.Sum(content), sha1.Sum(content), sha256.Sum256(content), sha512.Sum512(content)
		base64Of := base64.StdEncoding.EncodeToString
		return map[string]string{
			"content": strings.ToValidUTF8(string(content), "\uFFFD"), "content_base64": base64Of(content), "id": hex.EncodeToString(sum1[:]),
			"content_md5": hex.EncodeToString(sumMD5[:]), "content_sha1": hex.EncodeToString(sum1[:]),
			"content_sha256": hex.EncodeToString(sum256[:]), "content_base64sha256": base64Of(sum256[:]),
			"content_sha512": hex.EncodeToString(sum512[:]), "content_base64sha512": base64Of(sum512[:]),
		}
	}
	schema := &eval.Schema{Attributes: attributes{"filename": required(cty.String)}}
	for name := range resultsOf(nil) {
		schema.Attributes[name] = result(cty.String)
	}
	schema.Attributes["content"].Sensitive, schema.Attributes["content_base64"].Sensitive = sensitive, sensitive
	return computed{schema: schema, compute: func(req *eval.Request, attrs values) error {
		content, err := funcs.Content(req.Files, attrs["filename"].AsString())
		if err != nil {
			return cty.GetAttrPath("filename").NewError(err)
		}
		for name, text := range resultsOf(content) {
			attrs[name] = cty.StringVal(text)
		}
		return nil
	}}
}

func cloudInit() computed {
	return computed{compute: renderCloudInit, schema: &eval.Schema{
		Attributes: attributes{
			"gzip": defaulted(cty.True), "base64_encode": defaulted(cty.True), "boundary": defaulted(cty.StringVal("MIMEBOUNDARY")),
			"rendered": result(cty.String), "id": result(cty.String),
		},
		Blocks: map[string]*eval.NestedBlock{"part": {MinItems: 1, Schema: eval.Schema{Attributes: attributes{
			"content": required(cty.String), "content_type": defaulted(cty.StringVal("text/plain")), "filename": optional(cty.String), "merge_type": optional(cty.String),
		}}}},
	}}
}

func renderCloudInit(_ *eval.Request, attrs values) error {
	var text bytes.Buffer
	boundary, parts := attrs["boundary"].AsString(), multipart.NewWriter(&text)
	if err := parts.SetBoundary(boundary); err != nil {
		return cty.GetAttrPath("boundary").NewError(err)
	}
	fmt.Fprintf(&text, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\r\n\r\n", boundary)
	// A buffer takes every write.
	for _, part := range attrs["part"].AsValueSlice() {
		header := textproto.MIMEHeader{"Content-Type": {eval.Text(part.GetAttr("content_type"))}, "Mime-Version": {"1.0"}, "Content-Transfer-Encoding": {"7bit"}}
		if name := eval.Text(part.GetAttr("filename")); name != "" {
			header.Set("Content-Disposition", `attachment; filename="`+name+`"`)
		}
		if merge := eval.Text(part.GetAttr("merge_type")); merge != "" {
			header.Set("X-Merge-Type", merge)
		}
		body, _ := parts.CreatePart(header)
		_, _ = io.WriteString(body, eval.Text(part.GetAttr("content")))
	}
	_ = parts.Close()
	rendered := text.String()
	if attrs["gzip"].True() {
		if attrs["base64_encode"].False() {
			return errors.New("gzip needs base64_encode")
		}
		text.Reset()
		packed := gzip.NewWriter(&text)
		_, _ = io.WriteString(packed, rendered)
		_ = packed.Close()
	}
	if attrs["base64_encode"].True() {
		rendered = base64.StdEncoding.EncodeToString(text.Bytes())
	}
	attrs["rendered"], attrs["id"] = cty.StringVal(rendered), cty.StringVal(strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(rendered))), 10))
	return nil
}
