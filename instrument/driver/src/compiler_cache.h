/* The driver includes this when a compiler cache runs it; compiler_cache.rs says why.
   A cache that finds __TIME__ in an included file runs the preprocessor every time. */
#line 1 __MEMREZZ_SETTINGS
#ifdef __MEMREZZ_ENVIRONMENT
#line 1 __MEMREZZ_ENVIRONMENT
#endif
