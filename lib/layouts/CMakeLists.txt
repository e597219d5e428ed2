restride_add_layer(layouts USES tensor SOURCES
  format_table.cc
  inference.cc
  layout.cc)
