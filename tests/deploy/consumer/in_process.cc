#include "job.h"
#include "restride/plan.h"

int main() {
  const Job job;
  const auto plan = restride::Plan::Create(job.spec, job.operations);
  if (!plan.ok()) return Fail(plan.status());
  std::vector<std::byte> output(plan->output_bytes());
  const absl::Status status = plan->Execute(job.data, absl::MakeSpan(output));
  if (!status.ok()) return Fail(status);
  Print(plan->output(), output);
}
