package io.restride;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.TlsChannelCredentials;
import io.grpc.util.AdvancedTlsX509KeyManager;
import io.grpc.util.CertificateUtils;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyException;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.Arrays;

/** Credentials whose client certificate follows its files. They are thread-safe. */
final class Credentials {
  private final Path certFile;
  private final Path keyFile;
  private final AdvancedTlsX509KeyManager keys = new AdvancedTlsX509KeyManager();
  private final ChannelCredentials forChannels;
  private X509Certificate[] chain; // guarded by this

  /** Takes null for a file that is not given. */
  Credentials(boolean usesTls, Path caFile, Path certFile, Path keyFile) {
    this.certFile = certFile;
    this.keyFile = keyFile;
    var tls = TlsChannelCredentials.newBuilder();
    try {
      if (caFile != null) {
        readCertificates(caFile); // gRPC would not name a bad file
        tls.trustManager(caFile.toFile());
      }
    } catch (IOException | GeneralSecurityException e) {
      throw RestrideException.invalid("cannot load the CA file %s: %s", caFile, e);
    }
    try {
      if (certFile != null) {
        load();
        tls.keyManager(keys);
      }
    } catch (IOException | GeneralSecurityException e) {
      throw RestrideException.invalid("cannot load %s and %s: %s", certFile, keyFile, e);
    }
    forChannels = usesTls ? tls.build() : InsecureChannelCredentials.create();
  }

  ChannelCredentials forChannels() {
    return forChannels;
  }

  /** Gives later handshakes the certificate that is in the files now. */
  void renew() {
    try {
      if (certFile != null) {
        load();
      }
    } catch (IOException | GeneralSecurityException expected) {
      // In the middle of a renewal, the two files do not match.
    }
  }

  private synchronized void load() throws IOException, GeneralSecurityException {
    X509Certificate[] latest = readCertificates(certFile);
    if (Arrays.equals(latest, chain)) {
      return;
    }
    PrivateKey key;
    try (InputStream in = Files.newInputStream(keyFile)) {
      key = CertificateUtils.getPrivateKey(in);
    } catch (GeneralSecurityException | IllegalArgumentException e) {
      throw new KeyException("the key must be RSA or EC, as BEGIN PRIVATE KEY (PKCS #8)", e);
    }
    checkPair(latest[0], key);
    keys.updateIdentityCredentials(latest, key);
    chain = latest;
  }

  private static X509Certificate[] readCertificates(Path file)
      throws IOException, CertificateException {
    try (InputStream in = Files.newInputStream(file)) {
      X509Certificate[] certificates = CertificateUtils.getX509Certificates(in);
      if (certificates.length == 0) {
        throw new CertificateException("the file has no certificate");
      }
      return certificates;
    }
  }

  private static void checkPair(X509Certificate certificate, PrivateKey key)
      throws GeneralSecurityException {
    boolean isRsa = key.getAlgorithm().equals("RSA");
    var signer = Signature.getInstance(isRsa ? "SHA256withRSA" : "SHA256withECDSA");
    signer.initSign(key);
    byte[] signature = signer.sign();
    signer.initVerify(certificate.getPublicKey());
    if (!signer.verify(signature)) {
      throw new KeyException("the key is not the certificate's");
    }
  }
}
