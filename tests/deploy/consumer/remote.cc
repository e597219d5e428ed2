#include "job.h"
#include "restride/client.h"

int main(int argc, char** argv) {
  if (argc != 2) return Fail(absl::InvalidArgumentError("usage: remote HOST:PORT"));
  const auto client = restride::Client::Connect(argv[1]);
  if (!client.ok()) return Fail(client.status());
  const Job job;
  const auto result = client->Transform(restride::TensorView{job.spec, job.data}, job.operations);
  if (!result.ok()) return Fail(result.status());
  Print(result->spec, result->data);
}
