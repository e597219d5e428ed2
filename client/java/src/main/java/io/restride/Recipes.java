package io.restride;

import com.google.gson.Strictness;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonToken;
import com.google.protobuf.util.JsonFormat;
import io.restride.v1.Batch;
import io.restride.v1.PictureMode;
import io.restride.v1.PictureOptions;
import io.restride.v1.Recipe;
import io.restride.v1.Sample;
import io.restride.v1.SampleInput;
import io.restride.v1.Source;
import java.io.IOException;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Reads recipes, and makes the batches that apply them. */
public final class Recipes {
  private Recipes() {}

  /** Reads a file's bytes, which are UTF-8, or with a byte-order mark UTF-16. */
  public static Recipe parse(byte[] json) {
    int mark = json.length < 2 ? 0 : (json[0] & 0xff) << 8 | json[1] & 0xff;
    boolean isWide = mark == 0xfeff || mark == 0xfffe;
    return parse(new String(json, isWide ? StandardCharsets.UTF_16 : StandardCharsets.UTF_8));
  }

  /**
   * Reads a recipe's JSON. It refuses a step or field that it does not know. The server checks the
   * values.
   */
  public static Recipe parse(String json) {
    var recipe = Recipe.newBuilder();
    try {
      checkSyntax(json);
      JsonFormat.parser().merge(json, recipe); // like Gson, it skips a byte-order mark
    } catch (IOException e) {
      // Gson's advice is about its own settings.
      String why =
          e.getMessage().replaceFirst("^Use JsonReader.* to accept ", "").split("\nSee ")[0];
      throw RestrideException.invalid("the recipe is not valid: %s", why);
    }
    return recipe.build();
  }

  /** Returns the batch for pictures without masks. */
  public static Batch.Builder map(List<Recipe> recipes, List<Source> pictures, long[] seeds) {
    return map(recipes, pictures, seeds, List.of());
  }

  /**
   * Returns the batch that applies each recipe to each picture, with the draws of its seed, whose
   * bits count as unsigned. It has a result for each recipe, and with masks then one for each
   * recipe's masks. A mask keeps its file's own numbers, unless its source names a mode. The
   * batch's {@code getMapBuilder()} has the other settings.
   */
  public static Batch.Builder map(
      List<Recipe> recipes, List<Source> pictures, long[] seeds, List<Source> masks) {
    int count = pictures.size();
    if (seeds.length != count) {
      throw RestrideException.invalid(
          "there are %s pictures and %s seeds; each needs one", count, seeds.length);
    }
    if (!masks.isEmpty() && masks.size() != count) {
      throw RestrideException.invalid(
          "there are %s pictures and %s masks; each needs one, or none does", count, masks.size());
    }
    var batch = Batch.newBuilder().addAllSources(pictures);
    masks.forEach(mask -> batch.addSources(asMask(mask)));
    var map = batch.getMapBuilder().addAllRecipes(recipes);
    for (int i = 0; i < count; i++) {
      var sample = Sample.newBuilder().setPicture(input(i)).setSeed(seeds[i]);
      map.addSamples(masks.isEmpty() ? sample : sample.setMask(input(count + i)));
    }
    return batch;
  }

  /** JsonFormat would drop what follows the first value, and all but one of a repeated name. */
  private static void checkSyntax(String json) throws IOException {
    var reader = new JsonReader(new StringReader(json));
    reader.setStrictness(Strictness.STRICT);
    var names = new ArrayDeque<Set<String>>(); // of each open object
    while (reader.peek() != JsonToken.END_DOCUMENT) {
      switch (reader.peek()) {
        case BEGIN_ARRAY -> reader.beginArray();
        case END_ARRAY -> reader.endArray();
        case BEGIN_OBJECT -> {
          reader.beginObject();
          names.push(new HashSet<>());
        }
        case END_OBJECT -> {
          reader.endObject();
          names.pop();
        }
        case NAME -> {
          if (!names.element().add(reader.nextName())) {
            throw new IOException("duplicate field " + reader.getPath());
          }
        }
        default -> reader.skipValue();
      }
    }
  }

  private static SampleInput input(int source) {
    return SampleInput.newBuilder().setSource(source).build();
  }

  private static Source asMask(Source given) {
    var source = given.toBuilder();
    if (source.hasFile()) {
      unchangedByDefault(source.getFileBuilder().getPictureBuilder());
    } else if (source.hasPicture()) {
      unchangedByDefault(source.getPictureBuilder().getOptionsBuilder());
    }
    return source.build();
  }

  private static void unchangedByDefault(PictureOptions.Builder options) {
    if (options.getMode() == PictureMode.PICTURE_MODE_UNSPECIFIED) {
      options.setMode(PictureMode.PICTURE_MODE_UNCHANGED);
    }
  }
}
