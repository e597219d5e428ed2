package io.restride;

import io.restride.v1.BatchOrBuilder;
import io.restride.v1.Mapping;
import io.restride.v1.TensorSpec;
import java.util.List;

/** What the samples of a map make of a batch's reply. */
final class Samples {
  private Samples() {}

  static boolean hasMasks(Mapping request) {
    return request.getSamplesCount() > 0 && request.getSamples(0).hasMask();
  }

  /** Tells whether a batch could have results of this number and these shapes. */
  static boolean areResultsOf(BatchOrBuilder batch, List<TensorSpec> results) {
    if (!batch.hasMap()) {
      return results.size() == Math.max(batch.getResultsCount(), 1);
    }
    return results.size() == batch.getMap().getRecipesCount() * (hasMasks(batch.getMap()) ? 2 : 1)
        && results.stream().allMatch(r -> r.getShapeCount() > 0 && r.getShape(0) == turns(batch));
  }

  /** Returns how many times the reply goes through the results: once for each sample of a map. */
  static int turns(BatchOrBuilder batch) {
    return Math.max(batch.getMap().getSamplesCount(), 1);
  }
}
