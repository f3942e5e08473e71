//! The attributes `#[plugin]` and `#[answer]`. Use them through `ordergate-sdk`, which documents them.

use proc_macro::TokenStream;
use quote::quote;
use syn::parse::Nothing;
use syn::{ItemFn, parse_macro_input};

#[proc_macro_attribute]
pub fn plugin(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    let function = parse_macro_input!(item as ItemFn);
    let name = &function.sig.ident;
    quote! {
        #function

        // A native build exports nothing, but checks the signature all the same.
        const _: fn(&str) -> ::core::result::Result<(), ::std::string::String> =
            |__config| ::ordergate_sdk::__private::configure(#name, __config);

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            use ::ordergate_sdk::__private as __sdk;
            use ::std::{result::Result, string::String};

            struct Exports;

            impl __sdk::Guest for Exports {
                fn configure(__config: String) -> Result<(), String> {
                    __sdk::configure(#name, &__config)
                }

                fn check(__request: __sdk::Request, __config: String) -> Result<__sdk::Verdict, String> {
                    __sdk::check(#name, __request, &__config)
                }
            }

            __sdk::wit::export!(Exports with_types_in __sdk::wit);
        };
    }
    .into()
}

#[proc_macro_attribute]
pub fn answer(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    let function = parse_macro_input!(item as ItemFn);
    let name = &function.sig.ident;
    quote! {
        #function

        const _: () = {
            use ::ordergate_sdk::__private::answering as __sdk;
            use ::std::{result::Result, string::String, vec::Vec};

            struct Exports;

            impl __sdk::Guest for Exports {
                fn answer(
                    __answer: __sdk::BackendAnswer,
                    __config: String,
                ) -> Result<Vec<__sdk::AnswerChange>, String> {
                    __sdk::answer(#name, __answer, &__config)
                }
            }

            // A native build exports nothing, and would call the function unused.
            let _ = <Exports as __sdk::Guest>::answer;

            #[cfg(target_arch = "wasm32")]
            __sdk::wit::export_answers!(Exports with_types_in __sdk::wit);
        };
    }
    .into()
}
