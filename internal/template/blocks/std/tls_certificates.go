package std

import (
	"crypto"
	"crypto/rand"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// subjectSchema has the arguments that say whose a certificate is.
func subjectSchema() *eval.Schema {
	names, subject := cty.List(cty.String), attributes{"street_address": optional(cty.List(cty.String))}
	for name := range strings.FieldsSeq("common_name country email_address locality organization organizational_unit postal_code province serial_number") {
		subject[name] = optional(cty.String)
	}
	return &eval.Schema{
		Attributes: attributes{
			"private_key_pem": eval.Secret(required(cty.String)), "dns_names": optional(names), "ip_addresses": optional(names), "uris": optional(names),
			"id": result(cty.String), "key_algorithm": result(cty.String),
		},
		Blocks: map[string]*eval.NestedBlock{"subject": {MaxItems: 1, Schema: eval.Schema{Attributes: subject}}},
	}
}

var emailAddress = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 1}

func requestOf(attrs values) (*x509.CertificateRequest, crypto.Signer, error) {
	request := &x509.CertificateRequest{DNSNames: texts(attrs["dns_names"])}
	for _, subject := range attrs["subject"].AsValueSlice() {
		text := func(name string) string { return eval.Text(subject.GetAttr(name)) }
		list := func(name string) []string {
			if text(name) == "" {
				return nil
			}
			return []string{text(name)}
		}
		request.Subject = pkix.Name{
			CommonName: text("common_name"), SerialNumber: text("serial_number"), StreetAddress: texts(subject.GetAttr("street_address")),
			Country: list("country"), Locality: list("locality"), Province: list("province"), PostalCode: list("postal_code"),
			Organization: list("organization"), OrganizationalUnit: list("organizational_unit"),
		}
		for _, address := range list("email_address") {
			request.Subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: emailAddress, Value: address}}
		}
	}
	for _, text := range texts(attrs["ip_addresses"]) {
		if request.IPAddresses = append(request.IPAddresses, net.ParseIP(text)); net.ParseIP(text) == nil {
			return nil, nil, cty.GetAttrPath("ip_addresses").NewErrorf("%q is not an IP address", text)
		}
	}
	for _, text := range texts(attrs["uris"]) {
		parsed, err := url.Parse(text)
		if err != nil {
			return nil, nil, cty.GetAttrPath("uris").NewError(err)
		}
		request.URIs = append(request.URIs, parsed)
	}
	key, err := parseKey(eval.Text(attrs["private_key_pem"]))
	return request, key, err
}

// publishAlgorithm sets a result to the algorithm of the key in an argument.
func publishAlgorithm(attrs values, result, argument string) error {
	key, err := parseKey(eval.Text(attrs[argument]))
	attrs[result] = algorithmOf(key)
	return err
}

func certificateRequest() *generated {
	schema := subjectSchema()
	schema.Attributes["cert_request_pem"] = result(cty.String)
	return &generated{
		schema: schema, inputs: argumentsOf(schema),
		generate: func(attrs values) (string, error) {
			request, key, err := requestOf(attrs)
			if err != nil {
				return "", err
			}
			encoded, err := x509.CreateCertificateRequest(rand.Reader, request, key)
			return pemOf("CERTIFICATE REQUEST", encoded), err
		},
		publish: func(attrs values, value string) error {
			attrs["cert_request_pem"], attrs["id"] = cty.StringVal(value), sha1Of(contentOf(value))
			return publishAlgorithm(attrs, "key_algorithm", "private_key_pem")
		},
	}
}

// contentOf returns that of a text's first PEM block, or nil.
func contentOf(text string) []byte {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		return block.Bytes
	}
	return nil
}

// certificate completes the schema of a certificate. algorithm is the result that tells of the argument signer.
func certificate(schema *eval.Schema, algorithm, signer string, generate func(values) (string, error)) *generated {
	maps.Copy(schema.Attributes, attributes{
		"allowed_uses": required(cty.List(cty.String)), "validity_period_hours": required(cty.Number), "early_renewal_hours": defaulted(cty.Zero),
		"is_ca_certificate": defaulted(cty.False), "set_subject_key_id": defaulted(cty.False), "max_path_length": optional(cty.Number),
		"id": result(cty.String), "cert_pem": result(cty.String), "ready_for_renewal": result(cty.Bool), algorithm: result(cty.String),
		"validity_start_time": result(cty.String), "validity_end_time": result(cty.String),
	})
	return &generated{
		schema: schema, inputs: argumentsOf(schema, "early_renewal_hours"), generate: generate,
		expired: func(attrs values, value string, now time.Time) bool {
			made, err := x509.ParseCertificate(contentOf(value))
			early, _ := integer(attrs, "early_renewal_hours")
			return err == nil && made.NotAfter.Sub(now) < time.Duration(early)*time.Hour
		},
		publish: func(attrs values, value string) error {
			made, err := x509.ParseCertificate(contentOf(value))
			if err != nil {
				return err
			}
			attrs["id"], attrs["cert_pem"], attrs["ready_for_renewal"] = cty.StringVal(made.SerialNumber.String()), cty.StringVal(value), cty.False
			attrs["validity_start_time"], attrs["validity_end_time"] = cty.StringVal(made.NotBefore.Format(time.RFC3339)), cty.StringVal(made.NotAfter.Format(time.RFC3339))
			return publishAlgorithm(attrs, algorithm, signer)
		},
	}
}

func selfSignedCertificate() *generated {
	schema := subjectSchema()
	schema.Attributes["set_authority_key_id"] = defaulted(cty.False)
	return certificate(schema, "key_algorithm", "private_key_pem", func(attrs values) (string, error) {
		request, key, err := requestOf(attrs)
		if err != nil {
			return "", err
		}
		request.PublicKey = key.Public()
		return sign(attrs, request, nil, key)
	})
}

func locallySignedCertificate() *generated {
	schema := &eval.Schema{Attributes: attributes{
		"cert_request_pem": required(cty.String), "ca_cert_pem": required(cty.String), "ca_private_key_pem": eval.Secret(required(cty.String)),
	}}
	return certificate(schema, "ca_key_algorithm", "ca_private_key_pem", func(attrs values) (string, error) {
		request, requestErr := x509.ParseCertificateRequest(contentOf(eval.Text(attrs["cert_request_pem"])))
		issuer, issuerErr := x509.ParseCertificate(contentOf(eval.Text(attrs["ca_cert_pem"])))
		key, err := parseKey(eval.Text(attrs["ca_private_key_pem"]))
		if err := errors.Join(requestErr, issuerErr, err); err != nil {
			return "", err
		}
		return sign(attrs, request, issuer, key)
	})
}

var (
	// keyUsages is in the order of the bits of [x509.KeyUsage], and extendedUsages in that of [x509.ExtKeyUsage].
	keyUsages      = strings.Fields("digital_signature content_commitment key_encipherment data_encipherment key_agreement cert_signing crl_signing encipher_only decipher_only")
	extendedUsages = strings.Fields(`any_extended server_auth client_auth code_signing email_protection ipsec_end_system ipsec_tunnel ipsec_user timestamping ocsp_signing
		microsoft_server_gated_crypto netscape_server_gated_crypto microsoft_commercial_code_signing microsoft_kernel_code_signing`)
)

// sign makes a certificate for a request. Without an issuer it is its own.
func sign(attrs values, request *x509.CertificateRequest, issuer *x509.Certificate, key crypto.Signer) (string, error) {
	const century = 100 * 366 * 24
	hours, err := whole(cty.GetAttrPath("validity_period_hours"), attrs["validity_period_hours"], 0, century)
	if err != nil {
		return "", err
	}
	now := time.Now()
	made := &x509.Certificate{
		Subject: request.Subject, RawSubject: request.RawSubject, DNSNames: request.DNSNames, IPAddresses: request.IPAddresses, URIs: request.URIs,
		NotBefore: now, NotAfter: now.Add(time.Duration(hours) * time.Hour), BasicConstraintsValid: true, IsCA: attrs["is_ca_certificate"].True(),
	}
	if made.MaxPathLen, err = integer(attrs, "max_path_length"); err != nil {
		return "", err
	}
	made.MaxPathLenZero = made.IsCA && isSet(attrs["max_path_length"]) && made.MaxPathLen == 0
	for _, use := range texts(attrs["allowed_uses"]) {
		switch bit, extended := slices.Index(keyUsages, use), slices.Index(extendedUsages, use); {
		case bit >= 0:
			made.KeyUsage |= 1 << bit
		case extended >= 0:
			made.ExtKeyUsage = append(made.ExtKeyUsage, x509.ExtKeyUsage(extended))
		default:
			return "", cty.GetAttrPath("allowed_uses").NewErrorf("%q is none of %s", use, strings.Join(slices.Concat(keyUsages, extendedUsages), ", "))
		}
	}
	if attrs["set_subject_key_id"].True() {
		public, _ := x509.MarshalPKIXPublicKey(request.PublicKey) // CreateCertificate reports a key that has no such form.
		id := sha1.Sum(public)
		made.SubjectKeyId = id[:]
	}
	if issuer == nil {
		if issuer = made; attrs["set_authority_key_id"].True() {
			made.AuthorityKeyId = made.SubjectKeyId
		}
	}
	encoded, err := x509.CreateCertificate(rand.Reader, made, issuer, request.PublicKey, key)
	return pemOf("CERTIFICATE", encoded), err
}
