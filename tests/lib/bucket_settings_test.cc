// Addresses are only compared as text here. Nothing connects to them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "s3/credential_sources.h"
#include "s3/settings.h"
#include "s3/signature.h"

namespace restride::internal::s3 {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// NOLINTBEGIN(concurrency-mt-unsafe): these tests have one thread.
class BucketSettingsTest : public testing::Test {
 protected:
  void SetUp() override {
    std::vector<std::string> names;
    for (char** one = environ; *one != nullptr; ++one) {
      const std::string_view text = *one;
      if (text.starts_with("AWS_")) names.emplace_back(text.substr(0, text.find('=')));
    }
    for (const std::string& name : names) unsetenv(name.c_str());
    Set("AWS_CONFIG_FILE", "/dev/null");
    Set("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
  }

  static void Set(const char* name, const char* value) { setenv(name, value, 1); }
};
// NOLINTEND(concurrency-mt-unsafe)

std::string UrlOfBucket(const Settings& settings, const char* bucket) {
  const Endpoint endpoint = BucketEndpoint(settings, bucket);
  EXPECT_TRUE(endpoint.origin.ends_with("://" + endpoint.host));
  return endpoint.origin + endpoint.path;
}

TEST_F(BucketSettingsTest, AwsHasTheBucketInTheHostUnlessItsNameForbidsIt) {
  EXPECT_EQ(UrlOfBucket(*FindSettings(), "data-1"), "https://data-1.s3.us-east-1.amazonaws.com");
  Set("AWS_DEFAULT_REGION", "eu-west-1");
  for (const char* bucket : {"a.b.c", "Data", "a_b", "ab", "abc-"}) {
    EXPECT_EQ(UrlOfBucket(*FindSettings(), bucket),
              std::string("https://s3.eu-west-1.amazonaws.com/") + bucket);
  }
  Set("AWS_REGION", "cn-north-1");
  EXPECT_EQ(UrlOfBucket(*FindSettings(), "data"), "https://data.s3.cn-north-1.amazonaws.com.cn");
  EXPECT_EQ(StsEndpoint(*FindSettings()).origin, "https://sts.cn-north-1.amazonaws.com.cn");
  Set("AWS_REGION", "x.example/");
  EXPECT_FALSE(FindSettings().ok());
}

TEST_F(BucketSettingsTest, AnEndpointHasTheBucketInThePathUnlessAsked) {
  Set("AWS_ENDPOINT_URL", "HTTPS://Store.Example:443/s3/");
  Settings settings = *FindSettings();
  EXPECT_EQ(UrlOfBucket(settings, "data"), "https://store.example/s3/data");
  settings.bucket_in_host = true;
  EXPECT_EQ(UrlOfBucket(settings, "data"), "https://data.store.example/s3");
  for (const std::string url : {"http://[::1]:9000", "http://127.0.0.1:443"}) {
    settings.s3 = *ParseEndpoint(url);
    EXPECT_EQ(UrlOfBucket(settings, "data"), url + "/data");
  }
  for (const char* url : {"store:9000", "ftp://store", "http://", "http://a b", "http://a?b"}) {
    EXPECT_FALSE(ParseEndpoint(url).ok()) << url;
  }
}

TEST_F(BucketSettingsTest, WithoutTlsAContainersTokenGoesOnlyToItsAgent) {
  for (const char* url :
       {"http://127.0.0.2:80/a?b", "http://localhost/", "http://[::1]/a",
        "http://169.254.170.23/v1", "http://[fd00:ec2::23]", "https://a.example"}) {
    Set("AWS_CONTAINER_CREDENTIALS_FULL_URI", url);
    EXPECT_EQ(ContainerUrl().value_or(""), url);
  }
  for (const char* url : {"http://a.example", "http://127.0.0.1.example", "http://192.0.2.1",
                          "http://127.0.0.1@a.example", "http://a.example?@127.0.0.1"}) {
    Set("AWS_CONTAINER_CREDENTIALS_FULL_URI", url);
    EXPECT_FALSE(ContainerUrl().ok()) << url;
  }
  Set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/a");
  EXPECT_EQ(ContainerUrl().value_or(""), "http://169.254.170.2/v2/a");
  Set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", ".example/a");
  EXPECT_FALSE(ContainerUrl().ok());
}

TEST_F(BucketSettingsTest, TheInstanceHasAnAddressOfEachKind) {
  EXPECT_EQ(InstanceEndpoint({})->origin, "http://169.254.169.254");
  Set("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6");
  EXPECT_EQ(InstanceEndpoint({})->origin, "http://[fd00:ec2::254]");
}

TEST(LocationTest, IsTakenAsTyped) {
  const auto parts = [](const char* text) {
    const Location location = ParseLocation(text).value_or(Location());
    return std::vector{location.bucket, location.path};
  };
  EXPECT_THAT(parts("s3://data"), ElementsAre("data", ""));
  EXPECT_THAT(parts("S3://data/"), ElementsAre("data", ""));
  EXPECT_THAT(parts("s3://a.b/x y/%2F+?#@:/"), ElementsAre("a.b", "x y/%2F+?#@:"));
  for (const char* text : {"s3://", "s3:///a", "s3://../a", "s3://a b", "s3://a//b",
                           "s3://a/b/../c", "s3://a/b\n", "s3://host:9000/a", "s3:/a"}) {
    EXPECT_FALSE(ParseLocation(text).ok()) << text;
  }
  EXPECT_THAT(ParseLocation("s3://id:hush/hush@a").status().ToString(), Not(HasSubstr("hush")));
}

TEST(SignerTest, ItsKeyFollowsTheDayAndTheSecret) {
  const RequestToSign request{.host = "a.example", .path = "/a", .query = ""};
  const absl::Time midnight = absl::FromUnixSeconds(int64_t{20000} * 86400);
  Signer used("eu-west-1");
  for (const char* secret : {"one", "two"}) {
    for (const int seconds : {-1, 0, 1, -1}) {
      const Credentials credentials{.key_id = "id", .secret = secret, .token = ""};
      const absl::Time now = midnight + absl::Seconds(seconds);
      EXPECT_EQ(used.Sign(request, credentials, now),
                Signer("eu-west-1").Sign(request, credentials, now));
    }
  }
}

}  // namespace
}  // namespace restride::internal::s3
