//! The interface's types, generated from its WIT. The first world has the imports that all share.

wasmtime::component::bindgen!({
    inline: "
        package weir:host;
        world imports {
            import weir:plugin/http@1.0.0;
            import weir:plugin/logging@1.0.0;
            import weir:plugin/rows@1.0.0;
            import weir:plugin/settings@1.0.0;
        }
    ",
    path: "wit",
    imports: { "weir:plugin/http": async | trappable, default: trappable },
    additional_derives: [PartialEq],
    with: {
        "weir:plugin/rows.batch": crate::imports::Lent,
        "weir:plugin/rows.output": crate::imports::Output,
    },
});

macro_rules! role {
    ($module:ident, $world:literal $(, $derive:ident)?) => {
        pub(crate) mod $module {
            wasmtime::component::bindgen!({
                world: $world,
                imports: { default: trappable },
                exports: { default: async },
                additional_derives: [$($derive)?],
                with: { "weir:plugin": crate::bindings::weir::plugin },
            });
        }
    };
}

role!(filter, "filter-plugin", PartialEq);
role!(converter, "converter-plugin");
role!(loader, "loader-plugin");
role!(alerter, "alerter-plugin");
